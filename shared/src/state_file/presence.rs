//! Which processes are using a state file. Each locks a file of its own, and the kernel lifts that lock however the
//! process ends.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::Fault;

const PREFIX: &str = "local-";

/// The folder of lock files beside a state file.
pub struct Processes(PathBuf);

/// This process's place among them, for as long as the value lives.
pub struct Presence {
    name: String,
    path: PathBuf,
    _lock: File,
}

impl Processes {
    /// Those of `state_file`, a path with no links in it.
    pub(super) fn of(state_file: &Path) -> Self {
        let mut folder = state_file.as_os_str().to_owned();
        folder.push("-processes");
        Self(folder.into())
    }

    /// Runs `set_up` while no other process is joining, clears away what dead ones left, and adds this one.
    pub(super) fn join(&self, set_up: impl FnOnce() -> Result<(), Fault>) -> Result<Presence, Fault> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        // This also keeps a newcomer's file from being cleared away between its making and its locking.
        let door = File::open(&self.0)?;
        door.lock()?;
        set_up()?;
        for entry in fs::read_dir(&self.0)?.flatten() {
            if self.has_ended(&entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let name = format!("{PREFIX}{}", Uuid::new_v4().simple());
        let path = self.0.join(&name);
        let lock = File::create_new(&path)?;
        lock.lock()?;
        Ok(Presence { name, path, _lock: lock })
    }

    /// Whether `name` is that of a process of this machine that has ended. In doubt, it has not.
    pub fn has_ended(&self, name: &str) -> bool {
        name.strip_prefix(PREFIX).is_some_and(|id| Uuid::try_parse(id).is_ok())
            && match File::open(self.0.join(name)) {
                // Shared, so that two who ask at once do not take each other for the owner.
                Ok(file) => file.try_lock_shared().is_ok(),
                Err(error) => error.kind() == ErrorKind::NotFound,
            }
    }
}

impl Presence {
    /// What others know this process by.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
