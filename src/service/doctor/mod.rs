//! Whether an app's set-up works. The checks run on the node, where the credentials and the network
//! are.

mod damage;
mod diagnose;
mod finding;
mod providers;
mod vapid;

pub use finding::Diagnosis;
