//! The `roll` function on AWS Lambda.

fn main() {}
