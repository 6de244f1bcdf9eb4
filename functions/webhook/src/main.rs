//! The `webhook` function on AWS Lambda.

fn main() {}
