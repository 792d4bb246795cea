//! What an app saves under a name for its broadcasts to use: templates and segments.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::input::{Invalid, Name};

#[derive(
    Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum DefinitionKind {
    Template,
    Segment,
}

pub trait Definition: Serialize + DeserializeOwned + Send + Sync {
    const KIND: DefinitionKind;

    fn name_mut(&mut self) -> &mut Option<Name>;

    /// Gives it the name from a request's path.
    fn take_name(&mut self, path: &str) -> Result<Name, Invalid> {
        let given = self.name_mut().take();
        let name = check_saved_name(Self::KIND.into(), path, given)
            .map_err(|detail| Invalid::new("invalid_value", "name", detail))?;
        *self.name_mut() = Some(name.clone());
        Ok(name)
    }
}

/// Checks the name under which a `thing` is saved. `given` is the name in the body, if it has one.
pub fn check_saved_name(thing: &str, path: &str, given: Option<Name>) -> Result<Name, String> {
    let is_tidy = !path.contains(char::is_control) && path.trim() == path;
    let Some(name) = Name::new(path).filter(|_| is_tidy) else {
        return Err(format!(
            "a {thing}'s name is 1 to 255 bytes long, with no control character and no space at \
             either end"
        ));
    };
    if given.is_some_and(|given| given != name) {
        return Err(format!(
            "`name` differs from the name in the path; a {thing} cannot be renamed"
        ));
    }
    Ok(name)
}
