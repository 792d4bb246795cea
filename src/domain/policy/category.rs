//! A kind of message that a reader can mute, and that may have a cap and quiet hours.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::cap::Cap;
use super::quiet_hours::{QuietHours, QuietHoursInput};
use crate::domain::{Invalid, Mutes, Name, Reason, Schedule, Time, Unsent, excerpt};

/// Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Category {
    pub name: Name,
    #[schema(required)]
    pub cap: Option<Cap>,
    #[schema(required)]
    pub quiet_hours: Option<QuietHours>,
}

/// It replaces the category whole.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CategoryInput {
    /// If it is given, the name in the path.
    name: Option<Name>,
    cap: Option<Cap>,
    quiet_hours: Option<QuietHoursInput>,
}

impl CategoryInput {
    pub fn check(self, name: &str) -> Result<Category, Invalid> {
        let refuse = |detail| Invalid::new("invalid_category", "name", detail);
        let name = Name::new(name)
            .filter(|Name(name)| !name.contains(char::is_control) && name.trim() == name);
        let Some(name) = name else {
            let detail = "a category's name is 1 to 255 bytes long, with no control character and \
                          no space at either end";
            return Err(refuse(detail));
        };
        if self.name.is_some_and(|given| given != name) {
            return Err(refuse(
                "`name` differs from the name in the path; a category cannot be renamed",
            ));
        }
        if let Some(cap) = &self.cap {
            cap.check().map_err(|invalid| invalid.within("cap"))?;
        }
        let quiet_hours = self.quiet_hours.map(QuietHours::try_from).transpose();
        Ok(Category {
            name,
            cap: self.cap,
            quiet_hours: quiet_hours.map_err(|invalid| invalid.within("quiet_hours"))?,
        })
    }
}

impl Category {
    pub fn without_rules(name: Name) -> Self {
        Self {
            name,
            cap: None,
            quiet_hours: None,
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

    /// The check before every attempt. The cap comes after it, so that only those who get the
    /// message use theirs up.
    pub fn check_recipient(
        &self,
        mutes: [&Mutes; 2],
        timezone: Option<&str>,
        schedule: &Schedule,
        now: Time,
    ) -> Result<(), Unsent> {
        if mutes.iter().any(|mutes| mutes.contains(&self.name)) {
            return Err(Unsent::cancelled(Reason::Muted));
        }
        let Some(hours) = self.quiet_hours else {
            return Ok(());
        };
        match hours.end(&schedule.zone_of(timezone), now) {
            Some(until) => Err(Unsent::Quiet { hours, until }),
            None => Ok(()),
        }
    }
}
