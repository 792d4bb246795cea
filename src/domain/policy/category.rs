//! A kind of message that a reader can mute, and that may have a cap and quiet hours.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cap::Cap;
use super::quiet_hours::{QuietHours, QuietHoursInput};
use crate::domain::definition::check_saved_name;
use crate::domain::{Invalid, Name, excerpt};

const MAX_TITLE_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 500;

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Category {
    pub name: Name,
    #[schema(required)]
    pub cap: Option<Cap>,
    #[schema(required)]
    pub quiet_hours: Option<QuietHours>,
    /// Its name on a preferences screen, which lists only the categories that have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The parent's mutes, cap and quiet hours apply as well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Name>,
}

/// It replaces the category whole.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CategoryInput {
    /// If it is given, the name in the path.
    name: Option<Name>,
    cap: Option<Cap>,
    quiet_hours: Option<QuietHoursInput>,
    /// Its name on a preferences screen.
    #[schema(min_length = 1, max_length = 100)]
    title: Option<String>,
    #[schema(min_length = 1, max_length = 500)]
    description: Option<String>,
    /// A category without a parent, whose mutes, cap and quiet hours apply as well.
    parent: Option<Name>,
}

fn check_text(field: &str, text: Option<&str>, most: usize) -> Result<(), Invalid> {
    if text.is_some_and(|text| text.trim().is_empty() || text.chars().count() > most) {
        let detail = format!("`{field}` must be 1 to {most} characters long, or be left out");
        return Err(Invalid::new("invalid_category", field, detail));
    }
    Ok(())
}

impl CategoryInput {
    pub fn check(self, name: &str) -> Result<Category, Invalid> {
        let name = check_saved_name("category", name, self.name)
            .map_err(|detail| Invalid::new("invalid_category", "name", detail))?;
        if let Some(cap) = &self.cap {
            cap.check().map_err(|invalid| invalid.within("cap"))?;
        }
        check_text("title", self.title.as_deref(), MAX_TITLE_CHARS)?;
        check_text(
            "description",
            self.description.as_deref(),
            MAX_DESCRIPTION_CHARS,
        )?;
        let quiet_hours = self.quiet_hours.map(QuietHours::try_from).transpose();
        Ok(Category {
            name,
            cap: self.cap,
            quiet_hours: quiet_hours.map_err(|invalid| invalid.within("quiet_hours"))?,
            title: self.title,
            description: self.description,
            parent: self.parent,
        })
    }
}

impl Category {
    pub fn without_rules(name: Name) -> Self {
        Self {
            name,
            cap: None,
            quiet_hours: None,
            title: None,
            description: None,
            parent: None,
        }
    }

    pub fn unknown(field: &str, Name(name): &Name) -> Invalid {
        let detail = format!(
            "there is no category `{}`; check its spelling, or make it with PUT \
             /v1/categories/{{name}}",
            excerpt(name)
        );
        Invalid::new("unknown_category", field, detail)
    }
}
