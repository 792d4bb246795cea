//! Settings that hold a secret, or name its file. A secret may also land in a setting that is meant
//! for a path, so a path is shown only when it is plainly one.

use std::path::Path;

use anyhow::Context;

const FILE_ENDINGS: [&str; 9] = [
    "json", "p8", "pem", "crt", "cer", "key", "toml", "db", "sqlite",
];

/// Returns the words by which a message may name the file at `path`.
pub fn shown_path(path: &Path) -> String {
    let has_ending = path
        .extension()
        .is_some_and(|ending| FILE_ENDINGS.iter().any(|known| ending == *known));
    let text = path.display().to_string();
    let is_plain = text.len() < 256 && !text.contains(['\n', '"', '{', '@']);
    if path.exists() || (has_ending && is_plain) {
        text
    } else {
        "the file that it names".into()
    }
}

pub fn read_text_file(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let file = std::fs::File::open(path)?;
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(file);
        std::io::read_to_string(decoded)
    };
    read().with_context(|| format!("cannot read {}", shown_path(path)))
}

/// Repairs a key that was pasted into a host's form or a `.env` file. It may be in quotes, or have
/// its line breaks typed out as `\n`.
pub fn pasted_key(text: &str) -> String {
    text.trim()
        .trim_matches(['"', '\''])
        .replace("\\r", "")
        .replace("\\n", "\n")
}
