//! The checks of Web Push's settings. A push service judges a key only against a real subscription,
//! so none is called.

use super::finding::{Check, Level};
use crate::apps::App;
use crate::config::key_for;
use crate::store::Store;

/// Top-level domains that never exist on the internet.
const RESERVED_ENDINGS: [&str; 10] = [
    "localhost",
    "local",
    "localdomain",
    "internal",
    "lan",
    "home",
    "corp",
    "invalid",
    "test",
    "example",
];

/// Tells whether each old key is still needed, and whether one is missing.
pub async fn check_old_keys(app: &App, store: &dyn Store) -> Vec<Check> {
    let name = key_for(&app.name, "webpush.old_keys");
    let identities = &app.hosts.identities;
    let Ok(in_use) = store.vapid_keys_in_use(&app.name).await else {
        return Vec::new();
    };
    let mut checks = Vec::new();
    for key in &identities.vapid_keys[1..] {
        let detail = match in_use
            .iter()
            .any(|fingerprint| key.starts_with(fingerprint))
        {
            true => format!("browsers are subscribed under {key}"),
            false => format!("no active browser is under {key}"),
        };
        checks.push(Check::new(&name, Level::Ok, detail));
    }
    if !identities.lists_all(&in_use) {
        let check = Check::new(
            &name,
            Level::Warning,
            "some browsers are under a key that is not listed",
        );
        checks.push(check.with_cure(format!("add its private key to `{name}`")));
    }
    checks
}

pub fn check_subject(app: &App) -> Check {
    let name = key_for(&app.name, "webpush.subject");
    let fault = match &app.vapid_subject {
        Some(subject) if can_exist(subject) => return Check::new(&name, Level::Ok, subject),
        Some(_) => "Apple refuses a contact that cannot exist on the internet",
        None => "it is a placeholder, so a push service cannot tell you of trouble",
    };
    Check::new(&name, Level::Warning, fault)
        .with_cure(format!("set `{name}` to your mailto: or https: URL"))
}

fn can_exist(subject: &str) -> bool {
    let url = match subject.rsplit_once('@') {
        Some((_, domain)) => format!("https://{domain}"),
        None => subject.to_owned(),
    };
    let Ok(url) = url::Url::parse(&url) else {
        return false;
    };
    let ending = url
        .domain()
        .and_then(|domain| domain.rsplit_once('.'))
        .map(|(_, ending)| ending);
    ending.is_some_and(|ending| !RESERVED_ENDINGS.contains(&ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contact_needs_a_public_domain() {
        assert!(
            [
                "mailto:ops@shop.example.com",
                "https://localhost-tools.com/contact"
            ]
            .into_iter()
            .all(can_exist)
        );
        let private = [
            "mailto:ops@shop.local",
            "mailto:ops@Shop.TEST",
            "mailto:root@db",
            "https://localhost:8080",
            "https://10.0.0.1",
        ];
        assert!(!private.into_iter().any(can_exist));
    }
}
