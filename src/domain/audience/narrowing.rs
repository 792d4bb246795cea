//! Two ways to narrow an audience by person: a band of a sample, and the reaction to an earlier
//! broadcast.

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{BroadcastId, Invalid, Name, Person};

const WHOLE: f64 = 100.0;

fn whole() -> f64 {
    WHOLE
}

/// A band of percent. Each person has one place under a seed, so bands of one seed never overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AudienceSample)]
pub struct Sample {
    seed: Name,
    #[serde(default)]
    #[schema(minimum = 0, maximum = 100)]
    from: f64,
    #[serde(default = "whole")]
    #[schema(minimum = 0, maximum = 100)]
    to: f64,
}

impl Sample {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        if 0.0 <= self.from && self.from < self.to && self.to <= WHOLE {
            return Ok(());
        }
        let detail =
            "a sample's `from` and `to` are percent from 0 to 100, and `from` is the lower";
        Err(Invalid::new("invalid_audience", "sample", detail))
    }

    /// A person's place must never change, since a holdout may be kept for years.
    pub fn includes(&self, Person(person): &Person) -> bool {
        let Name(seed) = &self.seed;
        let mut hash = digest::Context::new(&digest::SHA256);
        // A seed has at most 255 bytes. Its length keeps it apart from the person.
        hash.update(&[seed.len() as u8]);
        hash.update(seed.as_bytes());
        hash.update(person.as_bytes());
        let hash = hash.finish();
        let first_bytes: [u8; 4] = std::array::from_fn(|index| hash.as_ref()[index]);
        let place = f64::from(u32::from_be_bytes(first_bytes)) / 2_f64.powi(32) * WHOLE;
        (self.from..self.to).contains(&place)
    }
}

/// The people whom a tracked broadcast reached, and who clicked on one of their devices or on none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AudienceAfter)]
pub struct AfterInput {
    pub broadcast: String,
    clicked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct After {
    pub broadcast: BroadcastId,
    pub clicked: bool,
}

impl AfterInput {
    pub(super) fn check(&self) -> Result<After, Invalid> {
        let Some(broadcast) = BroadcastId::parse(&self.broadcast) else {
            let detail = "`after.broadcast` must be a broadcast's `id`";
            return Err(Invalid::new("invalid_audience", "after.broadcast", detail));
        };
        Ok(After {
            broadcast,
            clicked: self.clicked,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn members(seed: &str, from: f64, to: f64) -> BTreeSet<u32> {
        let seed = Name(seed.into());
        let sample = Sample { seed, from, to };
        let is_member = |user: &u32| sample.includes(&Person::user(&Name(user.to_string())));
        (0..10_000).filter(is_member).collect()
    }

    #[test]
    fn the_bands_of_one_seed_share_everybody_out_and_another_seed_starts_afresh() {
        let band = members("spring", 0.0, 10.0);
        let rest = members("spring", 10.0, 100.0);
        assert!((900..1100).contains(&band.len()));
        assert!(band.is_disjoint(&rest));
        assert_eq!(band.len() + rest.len(), 10_000);
        let in_both = band.intersection(&members("summer", 0.0, 10.0)).count();
        assert!((60..140).contains(&in_both));
    }
}
