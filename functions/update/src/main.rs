//! The `update` function on AWS Lambda.

fn main() {}
