//! The producer as its users meet it, against the embedded cluster.

#[path = "../support/http_server.rs"]
mod http_server;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/warnings.rs"]
mod warnings;

mod batching;
mod buffer;
mod command;
mod compressing;
mod doubles;
mod ending;
mod errors;
mod fairness;
mod field_failures;
mod logins;
mod many;
mod msk_iam;
mod oidc;
mod partitions;
mod records;
mod reports;
mod rig;
mod schedules;
mod scopes;
mod settings;
mod tap;
mod topics;
mod transactions;
