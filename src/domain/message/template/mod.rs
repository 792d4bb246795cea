//! A message's texts as Jinja templates.

mod compiled;
mod filters;
mod jinja;
mod recent;

pub use compiled::{Surroundings, Templates, has_tags};

#[cfg(test)]
mod tests;
