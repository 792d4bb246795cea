//! `fanfare templates`.

use std::path::PathBuf;

use serde_json::Value;

use super::body::read_body;
use super::client::Connection;
use super::exit::Exit;
use super::message::Message;
use super::output::text;
use super::saved::{Collection, Named};
use crate::domain::excerpt;

const TEMPLATES: Collection = Collection {
    route: "templates",
    if_empty: "There is no template.",
    describe,
};

#[derive(clap::Subcommand)]
pub enum Templates {
    /// List the templates, with their titles
    List(Connection),
    /// Print a template, as `set --file` takes it
    Show(Named),
    /// Make a template, or replace it; what is left out is removed
    Set {
        #[command(flatten)]
        named: Named,
        /// A template as JSON, or - for standard input; the other options are merged over it
        #[arg(long, short)]
        file: Option<PathBuf>,
        #[command(flatten)]
        message: Box<Message>,
    },
    /// Delete a template; the broadcasts that used it keep their text
    Delete(Named),
}

fn describe(template: &Value) -> String {
    let notification = &template["notification"];
    let of_variant = &template["variants"][0]["notification"];
    let texts = [
        &notification["title"],
        &notification["body"],
        &of_variant["title"],
        &of_variant["body"],
    ];
    let title = texts.into_iter().find_map(Value::as_str);
    let title = excerpt(title.unwrap_or("(no notification)"));
    format!("{}: {title}", text(&template["name"]))
}

impl Templates {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::List(connection) => TEMPLATES.list(connection).await,
            Self::Show(named) => TEMPLATES.show(named).await,
            Self::Set {
                named,
                file,
                message,
            } => {
                let mut template = read_body(file.as_deref())?;
                message.add_to(&mut template);
                TEMPLATES.replace(named, template).await
            }
            Self::Delete(named) => TEMPLATES.delete(named).await,
        }
    }
}
