//! A file that is being imported. It is read twice, so a large one waits in a temporary file, which
//! has no name and goes when the import ends.

use std::io::{self, Read, Seek, Write};

use bytes::Bytes;
use tempfile::SpooledTempFile;

const MOST_IN_MEMORY: usize = 4 << 20;

pub struct Spool {
    file: SpooledTempFile,
    length: u64,
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            file: SpooledTempFile::new(MOST_IN_MEMORY),
            length: 0,
        }
    }
}

impl Spool {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub async fn append(mut self, chunk: Bytes) -> io::Result<Self> {
        self.length += chunk.len() as u64;
        let writing = tokio::task::spawn_blocking(move || -> io::Result<Self> {
            self.file.write_all(&chunk)?;
            Ok(self)
        });
        writing.await?
    }

    pub(super) fn read_from_start(&mut self) -> io::Result<impl Read> {
        self.file.rewind()?;
        Ok(&mut self.file)
    }
}
