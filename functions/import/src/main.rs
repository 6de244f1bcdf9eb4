//! The `import` function on AWS Lambda.

fn main() {}
