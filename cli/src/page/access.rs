//! Who may see the page.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, FORWARDED, HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use fleetward_shared::environment::var;
use fleetward_shared::{Error, Result};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// Nothing slows down guessing, so the token itself must.
const MIN_TOKEN_CHARS: usize = 16;

/// The rule for a listener.
#[derive(Debug)]
pub enum Access {
    /// Whoever is on this machine, and asks for the page by a name of this machine.
    Loopback,
    /// Whoever has the token.
    Token {
        /// Sent as a bearer token, or as the password of any user.
        token: SecretString,
        /// The names that the page answers to, besides `localhost` and addresses.
        hosts: Vec<String>,
    },
}

impl Access {
    /// The rule that `FLEETWARD_PAGE_TOKEN` and `FLEETWARD_PAGE_HOSTS` give a listener at `address`. None if the page
    /// must not be served there.
    pub fn for_address(address: SocketAddr) -> Result<Option<Self>> {
        Self::decide(address, var("FLEETWARD_PAGE_TOKEN"), &var("FLEETWARD_PAGE_HOSTS").unwrap_or_default())
    }

    fn decide(address: SocketAddr, token: Option<String>, hosts: &str) -> Result<Option<Self>> {
        match token {
            Some(token) if token.len() < MIN_TOKEN_CHARS => Err(Error::Refused(format!(
                "FLEETWARD_PAGE_TOKEN needs at least {MIN_TOKEN_CHARS} characters; `openssl rand -hex 16` makes one"
            ))),
            Some(token) => {
                let hosts = hosts.split(',').filter_map(|host| name_of(host.trim())).collect();
                Ok(Some(Self::Token { token: token.into(), hosts }))
            }
            None => Ok(address.ip().is_loopback().then_some(Self::Loopback)),
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        // A site that points its own name at this machine could otherwise read the page through a visitor's browser.
        let host = headers.get(HOST).and_then(|host| name_of(host.to_str().ok()?)).unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        let is_local = host == "localhost" || address.is_some_and(|address| address.is_loopback());
        match self {
            Self::Loopback => {
                // A proxy that was set up for the webhook would bring the world to loopback.
                let proxied =
                    [FORWARDED.as_str(), "x-forwarded-for", "x-real-ip"].iter().any(|name| headers.contains_key(*name));
                (is_local && !proxied).then_some(()).ok_or((
                    StatusCode::FORBIDDEN,
                    "Without FLEETWARD_PAGE_TOKEN the page is served only to localhost, and through no proxy.\n",
                ))
            }
            Self::Token { hosts, .. } if !is_local && address.is_none() && !hosts.contains(&host) => {
                Err((StatusCode::FORBIDDEN, "This host's name is not in FLEETWARD_PAGE_HOSTS.\n"))
            }
            Self::Token { token, .. } => offered(headers)
                .filter(|offered| offered.ct_eq(token.expose_secret().as_bytes()).into())
                .map(drop)
                .ok_or((StatusCode::UNAUTHORIZED, "Give the page's token as the password, with any user name.\n")),
        }
    }
}

/// `host` without its port, in lower case.
fn name_of(host: &str) -> Option<String> {
    let authority: Authority = Some(host).filter(|host| !host.contains('@'))?.parse().ok()?;
    Some(authority.host().to_ascii_lowercase())
}

fn offered(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(value.into()),
        "basic" => Some(BASE64_STANDARD.decode(value).ok()?.splitn(2, |byte| *byte == b':').nth(1)?.into()),
        _ => None,
    }
}

pub(super) async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    match access.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err((status @ StatusCode::UNAUTHORIZED, why)) => {
            (status, [(WWW_AUTHENTICATE, r#"Basic realm="Fleetward", charset="UTF-8""#)], why).into_response()
        }
        Err(refusal) => refusal.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";

    fn rule(address: &str, token: Option<&str>) -> Result<Option<Access>> {
        Access::decide(address.parse().unwrap(), token.map(Into::into), "Fleet.example.com, other.example.com:8443")
    }

    fn status(access: &Access, headers: &[(&'static str, &str)]) -> u16 {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        access.check(&headers).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn off_loopback_there_is_no_page_without_a_long_token() {
        for address in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80"] {
            assert!(rule(address, None).unwrap().is_none());
            assert!(rule(address, Some("short")).is_err());
            assert!(rule(address, Some(TOKEN)).unwrap().is_some());
        }
    }

    #[test]
    fn without_a_token_only_this_machines_own_names_pass() {
        let access = rule("127.0.0.1:80", None).unwrap().unwrap();
        for host in ["localhost", "LOCALHOST:8080", "127.0.0.1:8080", "[::1]:8080"] {
            assert_eq!(status(&access, &[("host", host)]), 200, "{host}");
        }
        for host in
            ["fleet.example.com", "localhost.example.com", "127.0.0.1.example.com", "x@localhost", "192.0.2.1", ""]
        {
            assert_eq!(status(&access, &[("host", host)]), 403, "{host}");
        }
        assert_eq!(status(&access, &[]), 403);
        assert_eq!(status(&access, &[("host", "localhost"), ("x-forwarded-for", "192.0.2.1")]), 403);
    }

    #[test]
    fn a_token_is_needed_from_everyone_and_the_host_is_still_checked() {
        let access = rule("0.0.0.0:80", Some(TOKEN)).unwrap().unwrap();
        let (bearer, basic) =
            (format!("Bearer {TOKEN}"), format!("Basic {}", BASE64_STANDARD.encode(format!("me:{TOKEN}"))));
        for (host, authorization, expected) in [
            ("fleet.example.com:443", &*bearer, 200),
            ("192.0.2.1", &basic, 200),
            ("localhost", "", 401),
            ("localhost", &bearer[..bearer.len() - 1], 401),
            ("elsewhere.example.com", &bearer, 403),
        ] {
            assert_eq!(status(&access, &[("host", host), ("authorization", authorization)]), expected, "{host}");
        }
    }
}
