//! Kubernetes versions, compared as Gardener does: by their numbers alone, so `1.19.0-gke.100` is at least `1.19`.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::str::FromStr;

/// Major, minor and perhaps patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(Vec<u32>);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.trim().split(['-', '+', '~']).next().unwrap_or_default().replace('v', "");
        match numbers.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>() {
            Ok(parts) if (2..=3).contains(&parts.len()) => Ok(Self(parts)),
            _ => Err(format!("{text:?} is not a Kubernetes version, such as 1.19 or v1.30.2")),
        }
    }
}

/// Comparisons that must all hold: `>= 1.19, < 1.30`. A bound without a patch number stands for all its patches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint(Vec<(&'static [Ordering], Version)>);

const OPERATORS: [(&str, &[Ordering]); 7] = [
    (">=", &[Greater, Equal]),
    ("<=", &[Less, Equal]),
    ("!=", &[Less, Greater]),
    ("==", &[Equal]),
    ("=", &[Equal]),
    (">", &[Greater]),
    ("<", &[Less]),
];

impl FromStr for Constraint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let comparison = |term: &str| {
            let mut operators = OPERATORS.iter();
            let (allowed, bound) =
                operators.find_map(|(sign, allowed)| Some((*allowed, term.trim().strip_prefix(sign)?)))?;
            // A suffix is dropped unread, and must not hide a second comparison.
            Some((allowed, bound.parse().ok().filter(|_| !bound.trim().contains([' ', '<', '>', '=']))?))
        };
        text.split(',')
            .map(comparison)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a version constraint, such as \">= 1.19\" or \">= 1.19, < 1.30\""))
    }
}

impl Constraint {
    /// Whether `version` meets it.
    pub fn allows(&self, version: &Version) -> bool {
        self.0
            .iter()
            .all(|(allowed, bound)| allowed.contains(&version.0.iter().chain(&[0]).take(bound.0.len()).cmp(&bound.0)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn allows(constraint: &str, version: &str) -> bool {
        constraint.parse::<Constraint>().unwrap().allows(&version.parse().unwrap())
    }

    #[test]
    fn versions_compare_by_their_numbers_alone() {
        for (constraint, version, expected) in [
            (">= 1.19", "1.19.0-gke.100", true),
            (">= 1.19", "v1.19.0-rc.1", true),
            (">= 1.19", "1.19.0+k3s1", true),
            (">= 1.19", "1.19.0~beta", true),
            (">= 1.19", "1.18.20", false),
            (">= 1.19", "1.9.0", false),
            (">=v1.19.1", "1.19", false),
            ("> 1.19", "1.19.7", false),
            ("<= 1.19", "1.19.7", true),
            ("= 1.19", "1.19.7", true),
            ("!= 1.19.7", "1.19.7", false),
            (">= 1.19, < 1.30", "1.30.0", false),
        ] {
            assert_eq!(allows(constraint, version), expected, "{version} {constraint}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_an_error() {
        for text in ["", "latest", "1", "1.x", "1..2", "1.2.3.4", "-1.2", "1.99999999999"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
        for text in ["", "1.19", ">=", "=> 1.19", ">= 1.19,", ">= 1.19 < 1.30", ">= 1.19-0 < 1.30"] {
            assert!(text.parse::<Constraint>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_is_refused_or_equals_itself(text in r"[0-9v.]{0,8}([-+~,<>=! ]|\PC){0,3}") {
            let _ = text.parse::<Constraint>();
            if let (Ok(version), Ok(itself)) = (text.parse::<Version>(), format!("= {text}").parse::<Constraint>()) {
                prop_assert!(itself.allows(&version));
            }
        }

        #[test]
        fn order_is_that_of_the_numbers_whatever_follows_them(
            a in (0..3u32, 0..12u32, 0..12u32),
            b in (0..3u32, 0..12u32, 0..12u32),
            suffix in r"([-+~]\PC{0,12})?",
        ) {
            let (version, bound) = (format!("v{}.{}.{}{suffix}", a.0, a.1, a.2), format!("{}.{}.{}", b.0, b.1, b.2));
            for (sign, expected) in [(">=", a >= b), (">", a > b), ("<=", a <= b), ("<", a < b), ("==", a == b)] {
                prop_assert_eq!(allows(&format!("{sign} {bound}"), &version), expected);
            }
        }
    }
}
