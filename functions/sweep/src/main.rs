//! The `sweep` function on AWS Lambda.

use fleetward_shared::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    lambda::serve_schedule(fleetward_sweep::tick).await
}
