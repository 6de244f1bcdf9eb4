//! `infra/` applied to ministack with the real provider and the real binaries, and then used.

#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod deployment;
mod failures;
mod module;
mod ways_in;

use deployment::Deployment;

/// One test, since deploying takes longer than any step. The steps that mostly wait do so side by side.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the test bed: ministack, OpenTofu and kube-apiserver"]
async fn a_tofu_deployment_runs_a_fleet_and_watches_a_kube_apiserver() {
    let (deployment, cluster) = tokio::join!(Deployment::start(), fleetward_tests::testbed::KubeApiServer::start());
    let (deployment, cluster) = (&deployment, &cluster.unwrap());
    module::a_second_plan_is_empty(deployment).await;
    ways_in::apply_converges_the_example_fleet_and_rolls_a_cluster(deployment).await;
    ways_in::a_reference_to_a_local_secret_is_refused(deployment).await;
    ways_in::a_signed_request_imports_a_cluster_and_a_change_then_rolls_it(deployment).await;
    tokio::join!(
        ways_in::the_schedule_alone_repairs_drift_and_notices_a_failing_deployment(deployment, cluster),
        module::the_options_plan_and_a_secret_among_them_is_refused(deployment),
        failures::one_malformed_message_of_ten_becomes_a_dead_letter(deployment),
        failures::a_function_that_times_out_leaves_its_work_to_the_next(deployment),
    );
    module::every_call_was_within_its_callers_policy(deployment).await;
    module::logs_hold_metrics_and_no_secret(deployment).await;
}
