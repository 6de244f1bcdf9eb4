//! What surrounds every page, and the small pieces that they share.

use std::fmt::Display;

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use fleetward_shared::Context;
use fleetward_shared::model::{Labels, ResourceId};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output::{harmless, local_time};

const MARK: &str = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 32 32'><rect width='32' height='32' rx='8' \
    fill='royalblue'/><path d='M8 10l8-4 8 4M8 18l8-4 8 4M8 26l8-4 8 4' fill='none' stroke='white' stroke-width='3' \
    stroke-linecap='round' stroke-linejoin='round'/></svg>";

/// A page. Each element of `body` that has an id and `data-live` is kept up to date in the browser.
pub(super) struct Page {
    pub title: String,
    pub body: Markup,
}

impl Page {
    pub fn respond(self, context: &Context, status: StatusCode) -> Response {
        let nonce = context.entropy.uuid().simple();
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Fleetward" }
                    link rel="icon" href={ "data:image/svg+xml," (MARK) };
                    style nonce=(nonce) { (PreEscaped(include_str!("page.css"))) }
                    noscript { meta http-equiv="refresh" content="15"; }
                }
                body {
                    header {
                        a .brand href="/" { (PreEscaped(MARK)) "Fleetward" }
                        span #lost role="alert" { "Not refreshing: what is shown may be out of date" }
                        span #as-of data-live { "As of " (local_time(context.clock.now())) }
                    }
                    main { (self.body) }
                    script nonce=(nonce) { (PreEscaped(include_str!("refresh.js"))) }
                }
            }
        };
        let policy = format!(
            "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; img-src data:; \
             connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, &*policy),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (status, headers, Html(document.into_string())).into_response()
    }
}

/// A phase, a status word or the like, in the colour that the style sheet has for that word.
pub(super) fn badge(word: impl Display) -> Markup {
    let word = word.to_string();
    html! { span class={ "badge " (word.to_lowercase()) } { (word) } }
}

pub(super) fn chips(labels: &Labels) -> Markup {
    html! { @for (key, value) in labels { span .chip { (harmless(key)) "=" (harmless(value)) } } }
}

/// The address of the page of a resource, or of one of its shoots.
pub(super) fn link(id: &ResourceId, shoot: Option<&str>) -> String {
    match shoot {
        Some(shoot) => {
            format!("/r/{id}?shoot={}", url::form_urlencoded::byte_serialize(shoot.as_bytes()).collect::<String>())
        }
        None => format!("/r/{id}"),
    }
}
