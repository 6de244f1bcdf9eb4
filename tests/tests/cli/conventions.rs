//! What a Unix command owes its users: pipes, terminals and colour.

use fleetward_sandbox::{Failure, Fault};
use fleetward_tests::cli::Cli;
use serde_json::json;

use crate::{checks, creations};

#[tokio::test]
async fn a_closed_pipe_neither_panics_nor_cuts_an_apply_short() {
    let cli = Cli::start().await;
    cli.write("many.yaml", checks(20, 5));
    for command in [
        "apply -f many.yaml --yes",
        "plan -f many.yaml",
        "get -o json",
        "get --watch",
        "events",
        "schema",
        "completions bash",
        "demo",
    ] {
        // The reader has gone before the command starts.
        cli.shell(&format!("exec 3> >(true); wait $!; $FLEETWARD {command} >&3 2>&3")).await.success();
    }
    assert_eq!(creations(&cli), 20);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn on_a_terminal_apply_asks_and_uses_colour_unless_told_not_to() {
    let mut cli = Cli::start().await;
    cli.set("TERM", "xterm");
    cli.example("fleet.yaml");
    let on_terminal = |answer: &str| format!("echo {answer} | script -qec '$FLEETWARD apply -f fleet.yaml' /dev/null");
    cli.shell(&on_terminal("n")).await.exits(1).prints("[y/N]").prints("\x1b[32m");
    assert!(!cli.path("fleetward.db").exists());
    assert!(!cli.run("plan -f fleet.yaml").await.success().stdout.contains('\x1b'));

    cli.set("NO_COLOR", "1");
    let ran = cli.shell(&on_terminal("y")).await.success().prints("4 resources settled");
    // The live block still moves the cursor, with sequences such as `ESC[3A`.
    let styled = regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    assert!(!styled.is_match(&ran.stdout), "{:?}", ran.stdout);
}

#[tokio::test]
async fn a_clouds_words_cannot_steer_the_terminal() {
    let mut cli = Cli::start().await;
    cli.set("CLICOLOR_FORCE", "1");
    let body = json!({"error": {"code": 400, "message": "no\u{1b}[2J\u{9b}way", "errors": [{"reason": "invalid"}]}});
    cli.sandbox.inject(Fault::new(Failure::Body { status: 400, body: body.to_string() }).writes());
    cli.write("one.yaml", checks(1, 5));
    let mut runs = vec![cli.run("apply -f one.yaml --yes -vv").await.exits(1)];
    for command in ["get", "get -o json", "get -o yaml", "describe check-0", "events"] {
        runs.push(cli.run(command).await.success());
    }
    for text in runs.into_iter().map(|ran| ran.stdout + &ran.stderr) {
        assert!(text.contains("way") && !text.contains("\x1b[2J") && !text.contains('\u{9b}'), "{text:?}");
    }
}
