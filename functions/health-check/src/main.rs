//! The `health-check` function on AWS Lambda.

fn main() {}
