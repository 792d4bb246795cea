//! `fanfare doctor`.

use reqwest::Method;

use super::client::Client;
use super::exit::Exit;
use crate::service::Diagnosis;

pub async fn run(client: &Client) -> anyhow::Result<Exit> {
    let request = client.request(Method::GET, &["doctor"]);
    let reply = client.fetch(request).await?;
    let diagnosis = client.show(&reply, describe)?;
    Ok(if diagnosis.ok {
        Exit::Done
    } else {
        Exit::Failed
    })
}

fn describe(diagnosis: &Diagnosis) -> String {
    let mut lines = Vec::new();
    for check in &diagnosis.checks {
        lines.push(format!(
            "{:9}{}: {}",
            <&str>::from(check.level),
            check.name,
            check.detail
        ));
        lines.extend(check.cure.iter().map(|cure| format!("{:9}→ {cure}", "")));
    }
    lines.join("\n")
}
