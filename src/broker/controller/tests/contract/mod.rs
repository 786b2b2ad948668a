//! What every store must do, alone and under a controller.

pub(super) mod controller;
pub(super) mod store;
#[cfg(all(feature = "zookeeper", feature = "embedded"))]
mod zookeeper;

/// Defines every test of the contract. `$site` runs once for each, and gives a fresh `Site`.
/// Attributes after it, such as `#[ignore]`, go on each test.
macro_rules! contract {
    (@each $attributes:tt $site:expr; $($module:ident::$name:ident)*) => {
        $(contract!(@one $attributes $site; $module::$name);)*
    };
    (@one [$($attribute:tt)*] $site:expr; $module:ident::$name:ident) => {
        #[test]
        $($attribute)*
        fn $name() {
            $crate::broker_side::controller::tests::contract::$module::$name($site);
        }
    };
    ($site:expr $(, #[$attribute:meta])*) => {
        contract!(@each [$(#[$attribute])*] $site;
            store::nodes_are_created_read_written_and_deleted
            store::writes_are_conditional
            store::a_transaction_is_all_or_nothing
            store::each_of_several_transactions_has_its_own_outcome
            store::sequential_nodes_sort_in_order_of_creation
            store::ephemeral_nodes_end_with_their_session
            store::an_expired_session_is_told_and_can_do_nothing
            store::a_data_watch_fires_once
            store::a_child_watch_fires_once
            controller::the_first_node_is_elected_in_epoch_1
            controller::a_successor_takes_over_and_repairs
            controller::an_expired_controller_resigns_and_registers_again
            controller::a_deposed_controller_is_fenced
            controller::an_id_can_be_registered_only_once
            controller::a_topic_is_created_expanded_deleted_and_created_again
            controller::a_dead_replica_suspends_a_deletion
            controller::a_topic_from_a_tool_gets_an_id
            controller::isr_notifications_are_announced_and_purged
            controller::config_notifications_of_both_formats_apply_and_are_purged_when_old
            controller::notifications_are_read_in_order_and_once
            controller::malformed_nodes_are_skipped
            controller::secrets_stay_out_of_the_log
        );
    };
}

mod in_memory {
    contract!(crate::broker_side::controller::tests::rig::Site::in_memory());
}

#[cfg(all(feature = "zookeeper", feature = "embedded"))]
mod in_zookeeper {
    contract!(super::zookeeper::site(), #[ignore = "needs scripts/zookeeper start"]);
}
