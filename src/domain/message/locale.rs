//! Which of a message's translations serves a device's locale.

use icu_locale::subtags::{Language, Region, Script, language, region};
use icu_locale::{LanguageIdentifier, Locale, LocaleCanonicalizer, LocaleExpander};

pub fn fold(tag: &str) -> String {
    tag.to_ascii_lowercase().replace('_', "-")
}

/// A tag with its old codes replaced, and with the script that it implies.
struct Tag {
    language: Language,
    script: Option<Script>,
    region: Option<Region>,
    names_script: bool,
    /// Its script is named, or is not the language's usual one.
    stresses_script: bool,
}

impl Tag {
    /// Also reads Java's `zh_CN_#Hans` and POSIX's `de_DE.UTF-8`.
    fn parse(folded: &str) -> Option<Self> {
        let posix = folded.trim().split(['.', '@']).next()?;
        let (plain, java_script) = posix.split_once("-#").unwrap_or((posix, ""));
        let mut locale = Locale::try_from_str(plain.trim_end_matches('-')).ok()?;
        locale.id.script = locale
            .id
            .script
            .or_else(|| java_script.split('-').next()?.parse().ok());
        LocaleCanonicalizer::new_common().canonicalize(&mut locale);
        let likely_script = |mut id: LanguageIdentifier| {
            LocaleExpander::new_common().maximize(&mut id);
            id.script
        };
        let LanguageIdentifier {
            language,
            region,
            script: named,
            ..
        } = locale.id;
        let script = likely_script(locale.id);
        let names_script = named.is_some();
        let stresses_script = names_script || script != likely_script(language.into());
        // Phones report Norwegian as `nb` (Bokmål), while translations often use `no`.
        let language = if language == language!("nb") {
            language!("no")
        } else {
            language
        };
        Some(Self {
            language,
            script,
            region,
            names_script,
            stresses_script,
        })
    }

    fn spelled(&self, with_script: bool, with_region: bool) -> String {
        let script = self
            .script
            .filter(|_| with_script)
            .map(|script| format!("-{script}"));
        let region = self
            .region
            .filter(|_| with_region)
            .map(|region| format!("-{region}"));
        format!(
            "{}{}{}",
            self.language,
            script.unwrap_or_default(),
            region.unwrap_or_default()
        )
    }

    /// Says how well `offered` serves this tag. Lower is better, and `None` means not at all.
    fn distance_to(&self, offered: &Self) -> Option<u8> {
        let same_script = self.script == offered.script;
        match offered.region {
            _ if self.language != offered.language => None,
            Some(_) if same_script && offered.region == self.region => Some(0),
            // The region 419 is Latin America, whose Spanish serves every region but Spain.
            Some(offered)
                if offered == region!("419")
                    && self.region.is_some_and(|own| own != region!("ES")) =>
            {
                Some(1)
            }
            None if same_script => Some(if offered.names_script { 1 } else { 2 }),
            Some(_) if same_script && (self.stresses_script || offered.stresses_script) => Some(3),
            // A tag that is only a language serves as a last resort, whatever the script.
            None if !offered.names_script => Some(4),
            _ => None,
        }
    }
}

pub fn is_language_tag(text: &str) -> bool {
    Tag::parse(&fold(text)).is_some()
}

/// Returns a tag's standard spelling. For example, `iw_il` gives `he-IL`.
pub fn locale_meaning(tag: &str) -> String {
    let folded = fold(tag);
    Tag::parse(&folded).map_or(folded, |tag| tag.spelled(tag.names_script, true))
}

/// Returns each `locale_meaning` that matches a device with this tag. For example, `de_AT` matches
/// both German and the German of Austria.
pub fn locale_meanings(tag: &str) -> Vec<String> {
    let folded = fold(tag);
    let Some(tag) = Tag::parse(&folded) else {
        return vec![folded];
    };
    let precisions = [(false, false), (false, true), (true, false), (true, true)];
    precisions
        .map(|(with_script, with_region)| tag.spelled(with_script, with_region))
        .into()
}

/// Returns the tag among `offered` that serves `locale` best. The offered tags must be folded.
pub fn best_match<'a>(
    locale: &str,
    offered: impl Iterator<Item = &'a str> + Clone,
) -> Option<&'a str> {
    let folded = fold(locale);
    let spelled = |wanted: &str| offered.clone().find(|tag| *tag == wanted);
    let closest = || {
        let own = Tag::parse(&folded)?;
        let distances = offered
            .clone()
            .filter_map(|tag| Some((own.distance_to(&Tag::parse(tag)?)?, tag)));
        distances.min().map(|(_, tag)| tag)
    };
    spelled(&folded)
        .or_else(closest)
        .or_else(|| spelled(folded.split('-').next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_gets_its_own_language_in_its_own_script() {
        for (offered, locale, expected) in [
            ("zh-hans zh-hant", "zh-TW", Some("zh-hant")),
            ("zh-hans zh-hant", "zh-Hant-TW", Some("zh-hant")),
            ("zh-hans zh-hant", "zh_CN_#Hans", Some("zh-hans")),
            ("zh-hans zh-hant", "zh_HK_#Hans", Some("zh-hans")),
            ("zh-hans zh-hant", "zh", Some("zh-hans")),
            ("zh-hans", "zh-TW", None),
            ("zh zh-hant", "zh-HK", Some("zh-hant")),
            ("zh zh-hant", "zh-SG", Some("zh")),
            ("zh", "zh-TW", Some("zh")),
            ("zh-cn zh-tw", "zh-HK", Some("zh-tw")),
            ("zh-cn zh-tw", "zh-Hans-CN", Some("zh-cn")),
            ("sr sr-latn", "sr_RS_#Latn", Some("sr-latn")),
            ("he", "iw_IL", Some("he")),
            ("iw", "he-IL", Some("iw")),
            ("no", "nb-NO", Some("no")),
            ("nb nn", "no", Some("nb")),
            ("id", "in_ID", Some("id")),
            ("pt pt-br", "PT_br", Some("pt-br")),
            ("pt pt-br", "pt_BR.UTF-8", Some("pt-br")),
            ("pt pt-br", "pt-PT", Some("pt")),
            ("pt-br", "pt-PT", None),
            ("de", "de-DE-u-co-phonebk", Some("de")),
            ("pirate", "Pirate-Old English", Some("pirate")),
            ("es es-419", "es-MX", Some("es-419")),
            ("es es-419", "es-ES", Some("es")),
            ("pt", "ko", None),
        ] {
            assert_eq!(
                best_match(locale, offered.split(' ')),
                expected,
                "{locale} among {offered}"
            );
        }
    }
}
