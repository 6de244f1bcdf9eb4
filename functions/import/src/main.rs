//! The `import` function on AWS Lambda.

use fleetward_shared::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    lambda::serve_queue(fleetward_import::Import).await
}
