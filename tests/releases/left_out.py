"""The releases, oldest first, and which of their tests `make test-releases` leaves out, by reason.

An entry is a folder, a file, a test or one case of a test, under the release's `tests/`. Any other
test that fails shows a broken promise: mend the package, and do not add the test here.
"""

# ruff: noqa: E501

PRIVATE = "It uses a private name that has gone or changed."
LAYERS = "It lists the package's private modules."
ADDED = "It demands that nothing be added: no public name, no stored path, and no logged key."
RAY = "It starts Ray, which only `make test-ray` may do."
NOT_THE_PACKAGE = "It tests the release's own packaging, benchmarks or test helpers."
OTHER_PACKAGES = "It needs packages that only `make test-games` or `make test-trainers` installs."
TOO_SLOW = "It trains or plays for too long. `make test` runs today's version of it."
RUNS_EARLIER = "It spends long on starting and ending processes. The release before runs its version of this file."

LEFT_OUT = {
    "2ac5c04": {
        RAY: ["cluster"],
        NOT_THE_PACKAGE: ["test_benchmarks.py", "test_install.py"],
        TOO_SLOW: [
            "faults/test_fault_starting.py::test_an_unguarded_script_trains_with_torch_only_in_the_caller",
            "test_check.py::test_a_change_to_a_real_game_is_found_under_its_wrappers",
            "test_check.py::test_no_false_alarm_on_a_real_game_that_has_been_played",
            "test_docs.py",
            "test_examples.py",
            "test_notebooks.py",
        ],
        LAYERS: ["test_package.py::test_imports_run_one_way"],
        ADDED: [
            "test_package.py::test_the_public_members",
            "test_package.py::test_the_public_names",
            "test_sb3.py::test_statistics_tell_the_sides_of_a_zero_sum_game_apart",
        ],
        "Wrong result: an unseeded first reset was given an invented seed.": [
            "contract/test_absent_agents.py::test_masks_in_the_info_are_found_before_the_first_reset",
        ],
        "Wrong result: an info under a key that names no agent was lost. Each row now has it.": [
            "contract/test_stepping.py::test_an_untidy_game_works",
        ],
        "Wrong result: under frame_stack_v1, all agents but the first saw the previous cycle.": [
            "test_forwarding.py::test_real_games_give_what_they_give_alone[supersuited]",
        ],
        "Wrong result: an opponent got raw observations in place of normalised ones, and a warning.": [
            "test_sb3.py::test_an_opponent_that_expects_normalised_observations_gets_a_warning",
        ],
        "It expects a hint about torch's idle threads, which are now released without one.": [
            "test_sb3.py::test_competing_threads_get_one_hint_and_are_left_alone",
        ],
        "It matches the wording of a finding, which now names the cause.": [
            "test_check.py::test_an_observation_of_the_wrong_shape_leaves_no_call",
        ],
        "Its script makes every warning an error, and set_attr now warns of a new name.": [
            "faults/test_fault_interrupts.py::test_no_reply_is_stale_after_interrupts_at_random_moments",
        ],
        PRIVATE: [
            "faults/test_fault_ending.py::test_workers_end_with_a_script_that_is_killed_as_they_start",
            "faults/test_fault_interrupts.py::test_reset_replaces_a_worker_that_is_still_stuck",
            "faults/test_fault_lane.py::test_a_game_that_prints_never_leaves_the_caller_asleep",
            "faults/test_fault_lane.py::test_an_interrupt_at_any_line_of_a_step_garbles_nothing",
            "faults/test_fault_lane.py::test_replies_of_every_length_arrive",
            "faults/test_fault_lane.py::test_steps_use_no_socket",
            "faults/test_fault_lane.py::test_without_semaphores_the_socket_does_it_all",
            "faults/test_fault_options.py::test_thread_pools_are_capped_by_default",
            "faults/test_fault_options.py::test_worker_threads_gives_way_to_the_user",
            "test_auto.py::test_a_containers_limits_count",
            "test_auto.py::test_a_slow_game_gets_workers_and_the_same_results",
            "test_auto.py::test_the_layout_follows_the_cost_of_a_step",
            "test_check.py::test_comparing_with_a_copy_changes_nothing_that_copies_share",
            "test_check.py::test_what_a_finished_game_leaves_in_an_instance_is_no_setting",
            "test_forwarding.py::test_a_game_can_be_copied_in_mid_step",
            "test_forwarding.py::test_an_interrupt_at_any_line_leaves_the_wrappers_as_they_were",
            "test_forwarding.py::test_look_ups_skip_getattr_in_a_step_and_only_then",
            "test_forwarding.py::test_the_wrappers_checks_still_run_and_an_error_leaves_them_as_they_were",
        ],
    },
    "8424c87": {
        RAY: ["cluster"],
        NOT_THE_PACKAGE: ["test_benchmarks.py", "test_install.py", "test_thinning.py"],
        OTHER_PACKAGES: ["outside", "trainers"],
        TOO_SLOW: [
            "test_docs.py",
            "test_examples.py",
            "test_notebooks.py",
            "test_preemption.py",
            "test_real_games.py",
            "test_supersuit.py::test_results_equal_supersuits_bit_for_bit",
            "test_tutorial_game.py",
        ],
        LAYERS: ["test_package.py::test_imports_run_one_way"],
        ADDED: ["test_package.py::test_the_public_names"],
        "The first release wins: in-process, an object that is read is the game's own.": [
            "contract/test_attributes.py::test_any_object_that_is_read_is_a_copy[in-process]",
            "contract/test_attributes.py::test_reading_an_object_does_not_free_a_handle_deep_inside_it",
        ],
        "The first release wins: it accepted these actions, so they get a warning and no error.": [
            "contract/test_spaces.py::test_actions_of_a_tuple_space_are_never_guessed_or_cut",
            "contract/test_spaces.py::test_parts_that_a_dict_space_lacks_are_named",
        ],
        "It expects a refusal, but forked workers now call a factory that cannot be pickled.": [
            "faults/test_fault_scripts.py::test_a_global_that_cannot_travel_is_named_with_a_cure_that_works[class]",
        ],
        "It demands the printed table whole, which now ends by saying what a win means.": [
            "test_evaluate.py::test_a_known_result_and_its_table",
        ],
        "The first release wins: a wrong base_class is not refused by reading the call stack.": [
            "test_supersuit_objects.py::test_the_wrong_base_class_leads_to_the_right_one",
        ],
        PRIVATE: [
            "contract/test_spaces.py::test_distinct_spaces_are_not_each_compared_with_all",
            "contract/test_spaces.py::test_the_bounds_of_large_boxes_are_sent_once_or_not_at_all",
            "faults/test_fault_drift.py::test_auto_keeps_a_game_that_could_change_in_one_kind_of_process",
            "faults/test_fault_interrupts.py::test_reset_replaces_a_worker_that_is_still_stuck",
            "faults/test_fault_lane.py::test_a_game_that_prints_never_leaves_the_caller_asleep",
            "faults/test_fault_lane.py::test_an_interrupt_at_any_line_of_a_step_garbles_nothing",
            "faults/test_fault_lane.py::test_replies_of_every_length_arrive",
            "faults/test_fault_lane.py::test_steps_use_no_socket",
            "faults/test_fault_lane.py::test_without_semaphores_the_socket_does_it_all",
            "faults/test_fault_limits.py::test_a_containers_memory_in_use_counts_but_its_cache_does_not",
            "faults/test_fault_limits.py::test_workers_that_memory_cannot_hold_are_refused",
            "faults/test_fault_matrix.py::test_a_long_wait_says_what_it_is_waiting_for",
            "faults/test_fault_model.py",
            "faults/test_fault_options.py::test_thread_pools_are_capped_by_default",
            "faults/test_fault_options.py::test_worker_threads_gives_way_to_the_user",
            "faults/test_fault_platforms.py::test_a_lack_of_buffers_is_waited_out_but_not_past_the_timeout",
            "faults/test_fault_platforms.py::test_an_openmp_runtime_that_binds_the_caller_binds_no_worker",
            "faults/test_fault_platforms.py::test_the_simulated_macos_reaches_the_workers_and_loses_no_message",
            "faults/test_fault_sequences.py::test_a_death_is_noticed_between_the_callers_own_copies",
            "faults/test_fault_sequences.py::test_ctrl_c_at_any_line_of_a_restart_leaves_no_half_built_worker",
            "faults/test_fault_sequences.py::test_games_lost_with_a_stuck_worker_are_truncated",
            "faults/test_fault_sequences.py::test_hasattr_does_not_wait_for_a_stuck_worker",
            "test_auto.py::test_a_containers_limits_count",
            "test_auto.py::test_a_slow_game_gets_workers_and_the_same_results",
            "test_auto.py::test_the_layout_follows_the_cost_of_a_step",
            "test_check.py::test_an_agent_that_is_flagged_and_stays_ends_no_game",
            "test_evaluate.py::test_a_long_run_shows_progress",
            "test_pure_observe.py::test_agents_may_die_on_the_way",
            "test_pure_observe.py::test_an_unknown_conversion_is_not_skipped",
            "test_pure_observe.py::test_each_known_game_is_bit_equal",
            "test_pure_observe.py::test_known_wrappers_are_bit_equal",
            "test_pure_observe.py::test_the_option_vouches_for_a_game_or_turns_skipping_off",
            "test_pure_observe.py::test_workers_are_bit_equal",
            "test_typing.py",
        ],
    },
    "3d485f9": {
        RAY: ["cluster"],
        NOT_THE_PACKAGE: [
            "project/test_benchmarks.py",
            "project/test_install.py",
            "project/test_thinning.py",
        ],
        OTHER_PACKAGES: ["outside", "trainers"],
        TOO_SLOW: [
            "api/test_differential.py",
            "api/test_supersuit.py::test_results_equal_supersuits_bit_for_bit",
            "api/test_typing.py",
            "faults/test_fault_model.py",
            "games/test_real_games.py",
            "manual",
            "tools/test_check.py::test_no_false_alarm_on_a_real_game_that_has_been_played",
            "training/test_preemption.py",
        ],
        RUNS_EARLIER: [
            "faults/test_fault_ending.py",
            "faults/test_fault_interrupts.py",
            "faults/test_fault_matrix.py",
            "faults/test_fault_options.py",
            "faults/test_fault_platforms.py",
            "faults/test_fault_sequences.py",
            "faults/test_fault_starting.py",
        ],
        ADDED: [
            "project/test_package.py::test_the_public_names",
            "stored/test_stored_releases.py::test_the_path_that_each_public_thing_is_pickled_under_is_recorded_and_goes_on_working",
            "stored/test_stored_releases.py::test_so_is_each_private_path_that_a_stored_env_fn_names",
        ],
        "It expects a refusal, but an array game is now returned as it is.": [
            "interfaces/test_supersuit_insides.py::test_an_array_game_is_not_converted[pettingzoo_env_to_vec_env_v1]",
        ],
        "It matches the wording of a verdict, which claimed more than a comparison can show.": [
            "tools/test_against.py::test_a_true_port_passes",
        ],
    },
}
