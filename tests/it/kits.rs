//! One table of cases, run on each kit's test module, which is called its specimen.

mod arrivals;
mod crm;
mod crm_arrivals;
mod extras;
mod files;
mod inbound;
mod limits;
mod mock;
mod node_tables;
mod numbers;
mod push;
mod serving;
mod slots;
pub mod specimen;
mod state;

/// Makes each case a test of `$kit`.
macro_rules! run {
    ($(#[$needs:meta])? $kit:ident:) => {};
    ($(#[$needs:meta])? $kit:ident: $file:ident::$case:ident, $($rest:tt)*) => {
        #[test]
        $(#[$needs])?
        fn $case() {
            super::$file::$case(super::specimen::Kit::$kit);
        }
        run!($(#[$needs])? $kit: $($rest)*);
    };
}

macro_rules! table {
    (all { $($all:tt)* } scripts { $($scripts:tt)* }) => {
        mod rust {
            run!(Rust: $($all)*);
        }
        mod node {
            run!(#[ignore = "needs node"] Node: $($all)* $($scripts)*);
        }
        mod python {
            run!(#[ignore = "needs python3"] Python: $($all)* $($scripts)*);
        }
    };
}

table! {
    all {
        serving::without_a_socket_it_picks_a_port,
        serving::only_a_dead_socket_is_replaced,
        serving::the_token_is_checked_before_the_body,
        serving::what_is_no_envelope_is_refused_outside_one,
        serving::failures_are_envelopes,
        serving::the_manifest_is_derived,
        serving::a_broken_manifest_is_refused_at_start,
        serving::a_plugin_has_two_names_and_required_arguments,
        serving::an_action_sees_its_attempt_and_gives_its_code,
        serving::a_handler_sees_its_call,
        serving::a_stop_signal_lets_calls_finish,
        serving::it_exits_with_its_parent,
        serving::under_a_host_it_has_settings_and_a_log,
        state::null_differs_from_unset,
        state::a_list_has_every_page,
        state::large_integers_keep_their_digits,
        state::concurrent_updates_lose_nothing,
        state::a_refusal_reaches_the_caller,
        state::a_write_is_never_sent_twice,
        state::without_a_host_or_a_folder_kv_refuses_by_name,
        numbers::params_results_kv_and_events_keep_every_digit,
        numbers::ordinary_numbers_compute_as_ever,
        limits::without_a_door_a_permit_is_free,
        limits::a_permit_is_waited_for_and_released,
        limits::a_throttle_comes_before_the_release,
        limits::a_refused_permit_fails_the_call,
        limits::the_host_counts_permits_and_not_calls,
        extras::credentials_are_declared_and_refreshed,
        extras::extras_ride_every_ending,
        extras::a_handler_sees_its_own_updates,
        extras::an_update_needs_a_credential_that_declares_its_fields,
        push::batches_keep_to_the_limits_of_the_doors,
        push::a_5xx_or_a_hang_up_is_sent_again,
        push::a_4xx_is_final_and_says_how_far_it_got,
        push::it_works_after_the_answer,
        push::a_host_that_takes_only_the_modules_secret_gets_that,
        push::a_real_host_takes_events_and_keys,
        push::without_a_host_it_refuses_by_name,
        arrivals::the_later_declarations_reach_the_manifest,
        arrivals::a_minor_is_stated_only_if_it_is_needed,
        arrivals::a_bad_declaration_is_refused_at_start,
        arrivals::methods_go_by_edge_or_by_events,
        arrivals::arrivals_are_batched_and_retried_with_their_connection,
        arrivals::events_are_sent_with_their_connection,
        arrivals::a_real_host_takes_arrivals,
        arrivals::a_handler_sees_its_webhook_url_and_the_hosts_release,
        arrivals::a_plugin_is_invalidated_at_its_door,
        inbound::a_request_is_read_in_every_way,
        inbound::each_answer_is_built,
        slots::models_and_ocr_are_charged_to_the_answer,
        slots::a_refusal_says_whether_and_when_to_ask_again,
        slots::pushes_go_to_the_doors_of_the_install,
        slots::a_browser_session_is_driven_closed_and_charged,
        slots::a_missing_host_or_an_empty_slot_is_named,
        files::an_offer_is_served_once_with_no_bearer,
        files::a_large_offer_is_sent_in_flat_memory,
        files::a_ref_is_read_whole_or_not_at_all,
        files::a_failed_save_leaves_the_old_file_and_no_other,
        files::an_upload_goes_into_a_record_and_back_out,
    }
    scripts {
        state::a_served_script_keeps_kv_in_its_folder,
        push::a_served_script_keeps_the_token_of_its_host,
        limits::fetch_takes_a_permit_for_each_request,
        limits::fetch_reports_retry_after,
        limits::without_a_door_retry_after_rides_the_answer,
        limits::the_host_holds_fetches_after_a_429,
        extras::a_wrong_value_is_refused_and_spoils_no_other,
        push::one_item_is_no_list,
    }
}
