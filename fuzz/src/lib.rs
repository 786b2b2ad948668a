//! The properties live with the tests, which run them on seeded bytes.

#[path = "../../tests/support/mod.rs"]
pub mod support;

#[global_allocator]
static ALLOCATOR: support::counting::Counting = support::counting::Counting;
