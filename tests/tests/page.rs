//! The fleet page, as `fleetward serve` gives it and as a browser shows it.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use fleetward::page::{Access, router};
use fleetward_sandbox::*;
use fleetward_shared::health::past::Change;
use fleetward_shared::health::stored::{self, Judgement, Stored};
use fleetward_shared::model::{Health, Record};
use fleetward_shared::store::{Expect, Item, Key, Write};
use fleetward_shared::{connect, records};
use fleetward_tests::cli::{Cli, eventually};
use fleetward_tests::testbed;
use serde_json::json;

const MARKUP: &str = r#"<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>"#;

/// The example rollout, checked every second, and the text that declares it.
async fn fleet() -> (Cli, String) {
    let cli = Cli::start().await;
    for name in ["web", "api"] {
        cli.sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, name));
    }
    let manifests = cli.example("rollout.yaml").replace("    gke:", "    interval: 1s\n    gracePeriod: 0s\n    gke:");
    cli.apply(&manifests).await.success();
    (cli, manifests)
}

/// Adds a resource that fails with [`MARKUP`] from its cloud.
async fn add_failure(cli: &Cli) {
    let error = json!({"error": {"code": 400, "message": MARKUP, "errors": [{"reason": "invalid"}]}});
    cli.sandbox.inject(Fault::new(Failure::Body { status: 400, body: error.to_string() }).cloud(Cloud::Gce).writes());
    let spec = json!({"project": PROJECT, "region": "us-east1", "port": 80, "description": MARKUP});
    let check =
        json!({"apiVersion": "fleetward/v1", "kind": "GceHealthCheck", "metadata": {"name": "bad"}, "spec": spec});
    cli.apply(&check.to_string()).await.says("onerror");
}

/// Serves `router` on loopback, with no workers, and gives its URL.
async fn served_by(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("loopback is free");
    let url = format!("http://{}", listener.local_addr().expect("it is bound"));
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

fn get(url: impl reqwest::IntoUrl) -> reqwest::RequestBuilder {
    reqwest::Client::builder().no_proxy().build().expect("TLS works").get(url)
}

async fn status(request: reqwest::RequestBuilder) -> u16 {
    request.send().await.expect("it answers").status().as_u16()
}

async fn text(url: &str) -> String {
    let response = get(url).send().await.and_then(reqwest::Response::error_for_status).expect("the page is there");
    response.text().await.expect("it is text")
}

/// The resources in the table of `page`, in order.
fn rows(page: &str) -> Vec<&str> {
    page.split(r#"<tr><td><a href="/r/"#).skip(1).filter_map(|row| row.split('"').next()).collect()
}

#[tokio::test]
async fn the_worst_come_first_and_the_table_can_be_filtered() {
    let (cli, _) = fleet().await;
    add_failure(&cli).await;
    let (_running, url) = cli.serve().await;
    cli.sandbox.break_part(&Object::gke_cluster(PROJECT, ZONE, "web"), "deployment/kube-system/coredns").unwrap();
    eventually("it shows", async || text(&url).await.contains("<strong>1</strong><span>Clusters unhealthy")).await;

    let page = text(&url).await;
    assert!(
        page.contains("<strong>1</strong><span>Clusters healthy")
            && page.contains("<strong>1</strong><span>Resources need")
    );
    assert_eq!(rows(&page)[..3], ["OceanCluster/web", "ClusterHealth/web", "GceHealthCheck/bad"]);
    assert_eq!(page.matches(r#"<rect class="unhealthy" x="47" width="1""#).count(), 2);
    for (query, expected) in [
        ("q=ring%3Dprod", &["OceanCluster/api"][..]),
        ("q=CoreDNS+ocean", &["OceanCluster/web"]),
        ("kind=clusterhealth&health=healthy", &["ClusterHealth/api"]),
        ("phase=Needs+attention", &["GceHealthCheck/bad"]),
        ("q=nothing+like+it", &[]),
    ] {
        assert_eq!(rows(&text(&format!("{url}/?{query}")).await), expected, "{query}");
    }
    let detail = text(&format!("{url}/r/ClusterHealth/web")).await;
    assert!(["SystemComponentsHealthy", "coredns", "generation 1 applied"].iter().all(|part| detail.contains(part)));
    for missing in ["ClusterHealth/none", "NoKind/web", "ClusterHealth/web?shoot=none"] {
        assert_eq!(status(get(format!("{url}/r/{missing}"))).await, 404);
    }
}

#[tokio::test]
async fn a_rollout_shows_by_stage_and_drift_in_the_detail() {
    let (cli, manifests) = fleet().await;
    cli.sandbox.patch(&Object::ocean_cluster("api"), json!({"capacity": {"maximum": 3}})).unwrap();
    cli.run("sweep").await.success();
    cli.sandbox.edit_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, "web"), |web| web.rolls_fail = true).unwrap();
    cli.apply(&manifests.replace("n2-standard-4", "n2-standard-8")).await.says("halted");

    let (_running, url) = cli.serve().await;
    let page = text(&url).await;
    let stages: Vec<_> = page.split("<h3>Stage ").collect();
    assert!(stages[0].contains(">Halted<") && stages[0].contains("At web: "), "{}", stages[0]);
    assert!(stages[1].contains("web failed") && stages[1].contains("soak 30m"), "{}", stages[1]);
    assert!(stages[2].contains("0 of 1 done") && stages[2].contains("badge waiting"), "{}", stages[2]);
    let detail = text(&format!("{url}/r/OceanCluster/api")).await;
    assert!(detail.split_once("<h2>Drift").unwrap().1.split_once("</section>").unwrap().0.contains("maxSize"));
}

#[tokio::test]
async fn each_shoot_has_a_row_and_a_page_and_reads_unknown_once_its_garden_is_stale() {
    let cli = Cli::start().await;
    let context = Arc::new(connect::embedded(&cli.path("fleetward.db")).await.unwrap());
    let url = served_by(router(context.clone(), Access::Loopback)).await;
    for (name, age, counted, strip) in [("fresh", 0, "healthy", 1), ("stale", 7300, "unknown", 4)] {
        let at = context.clock.now() - std::time::Duration::from_secs(age);
        let garden = format!(
            "{{apiVersion: fleetward/v1, kind: GardenerGarden, metadata: {{name: {name}}}, spec: {{kubeconfig: {{env: K}}}}}}"
        );
        let record =
            Record::new(fleetward::manifests::read_text(name, &garden).unwrap().manifests.remove(0), "change", at);
        let judgement = Judgement::new((Health::Healthy, String::new()), Vec::new());
        let past = vec![Change { at, health: Health::Healthy, blind: false }];
        let verdict = Stored { created: at, generation: 1, at, since: at, judgement, past };
        let keys = [stored::key(&record.id), Key::new(stored::shoots_of(&record.id), "dev/a&b")];
        let verdicts = keys.map(|key| Write::Put(Item::new(key, &verdict), Expect::Absent));
        context.store.write([&verdicts[..], &[records::put(&record, Expect::Absent)]].concat()).await.unwrap();

        let (page, shoot) = (text(&url).await, format!("GardenerGarden/{name}?shoot=dev%2Fa%26b"));
        assert!(
            rows(&page).contains(&&*shoot) && page.contains(&format!("<strong>1</strong><span>Clusters {counted}"))
        );
        let detail = text(&format!("{url}/r/{shoot}")).await;
        let drawn = |width| detail.contains(&format!(r#"<rect class="{counted}" x="{}" width="{width}""#, 48 - width));
        assert!(detail.contains("<h1>dev/a&amp;b") && drawn(strip), "{detail}");
    }
}

#[tokio::test]
async fn the_page_checks_its_host_takes_no_writes_and_asks_for_its_token() {
    let mut cli = Cli::start().await;
    let (_open, url) = cli.serve().await;
    assert!(text(&url).await.contains("Nothing is declared yet"));
    for path in ["/", "/r/OceanCluster/web"] {
        assert_eq!(status(get(format!("{url}{path}")).header("host", "rebound.example.com")).await, 403);
    }
    assert_eq!(status(get(format!("{url}/healthz")).header("host", "balancer.example.com")).await, 200);
    assert_eq!(status(reqwest::Client::builder().no_proxy().build().unwrap().post(&url)).await, 405);

    cli.set("FLEETWARD_PAGE_TOKEN", "0123456789abcdef");
    let (_guarded, url) = cli.serve().await;
    assert_eq!(status(get(&url)).await, 401);
    assert_eq!(status(get(&url).basic_auth("me", Some("0123456789abcdef"))).await, 200);
}

/// The document once Chromium has had `url` open for six seconds of its own time, which is one refresh.
async fn rendered(url: &str) -> String {
    let profile = tempfile::tempdir().expect("a temporary folder can be made");
    let mut chromium = tokio::process::Command::new("chromium");
    chromium.env_clear().envs(testbed::loopback_only().expect("loopback is free")).env("HOME", profile.path());
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.arg(format!("--user-data-dir={}", profile.path().display())).kill_on_drop(true);
    // Chromium does not start as root with its sandbox on.
    chromium.args(profile.path().metadata().is_ok_and(|made| made.uid() == 0).then_some("--no-sandbox"));
    testbed::output(chromium.args(["--virtual-time-budget=6000", "--dump-dom", url])).await.expect("Chromium runs")
}

#[tokio::test]
#[ignore = "needs the test bed: Chromium"]
async fn in_chromium_the_page_refreshes_itself_keeps_text_as_text_and_says_when_it_is_cut_off() {
    let (cli, _) = fleet().await;
    add_failure(&cli).await;
    let context = Arc::new(connect::embedded(&cli.path("fleetward.db")).await.unwrap());
    // Chromium loads and refreshes three pages. The state changes under the first, and the server fails the last.
    let (requests, state) = (Arc::new(AtomicUsize::new(0)), context.clone());
    let script = from_fn(move |request: Request, next: Next| {
        let (number, state) = (requests.fetch_add(1, Relaxed), state.clone());
        async move {
            if number == 1 {
                let pause = |record: &mut Record| {
                    record.held = true;
                    Ok(Vec::new())
                };
                records::modify(&state, &"OceanCluster/api".parse().unwrap(), pause).await.unwrap();
            }
            if number < 5 { next.run(request).await } else { http::StatusCode::BAD_GATEWAY.into_response() }
        }
    });
    let url = served_by(router(context, Access::Loopback).layer(script)).await;

    let front = rendered(&url).await;
    assert!(front.contains(r#"<span class="badge paused">"#), "{front}");
    for page in [front, rendered(&format!("{url}/r/GceHealthCheck/bad")).await] {
        assert!(
            page.contains("&lt;img src=x onerror") && !page.contains("<img") && !page.contains("<title>ran"),
            "{page}"
        );
        assert!(!page.contains(r#"<body class="lost">"#));
    }
    assert!(rendered(&url).await.contains(r#"<body class="lost">"#));
}
