//! The manual and the examples say what the binary does.

use std::fs;
use std::path::PathBuf;

use fleetward::manifests;
use fleetward_tests::cli::{Cli, repository};

const GENERATED: &str = "<!-- The rest is the output of `fleetward schema --markdown`. -->\n\n";

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(repository(folder)).expect("the folder exists").flatten().map(|entry| entry.path());
    entries.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn every_example_manifest_is_valid() {
    let examples = files("examples", "yaml");
    assert!(examples.len() >= 2);
    for path in examples {
        manifests::read(&[path]).unwrap_or_else(|invalid| panic!("{invalid}"));
    }
}

#[test]
fn every_manifest_in_the_manual_is_valid() {
    let mut found = 0;
    for page in [files("", "md"), files("docs", "md")].concat() {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for block in blocks.filter(|block| block.contains("apiVersion: fleetward/")) {
            manifests::read_text(&page.display().to_string(), block).unwrap_or_else(|invalid| panic!("{invalid}"));
            found += 1;
        }
    }
    assert!(found > 0);
}

#[tokio::test]
async fn the_manifest_reference_follows_the_schema() {
    let path = repository("docs/manifests.md");
    let page = fs::read_to_string(&path).unwrap();
    let (written, generated) = page.split_once(GENERATED).unwrap();
    let tables = Cli::start().await.run("schema --markdown").await.success().stdout;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, format!("{written}{GENERATED}{tables}")).unwrap();
    }
    assert!(generated == tables, "docs/manifests.md is stale: run `UPDATE_DOCS=1 cargo test --test cli manual`");
}

#[tokio::test]
async fn the_command_reference_has_every_command() {
    let page = fs::read_to_string(repository("docs/commands.md")).unwrap();
    let help = Cli::start().await.run("--help").await.success().stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        assert!(page.contains(&format!("| `{command}")), "docs/commands.md lacks `{command}`");
    }
}
