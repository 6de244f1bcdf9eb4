//! The `sweep` function on AWS Lambda.

fn main() {}
