//! Self-pairing: watches the codes, and sends one at a time.

use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_local};

use super::keeper::Keeper;
use super::link::Shared;
use crate::agent::pairing::pool::{Need, Pool};
use crate::daemon::exchange::Attempt;
use crate::observe::snapshot::Topic;
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{Code, CodeHash};
use crate::settings::Config;
use crate::sheets::codes::Sheet;
use crate::state::Change;
use crate::store::{Folder, Stamp};

pub struct Pairer {
    shared: Rc<Shared>,
    folder: Folder,
    server: String,
    host_name: String,
    listed_codes: Vec<Code>,
    sheet: Option<PathBuf>,
    /// `None` until the sheet has been looked for.
    sheet_stamp: Option<Option<Stamp>>,
    pool: Pool,
    sending: Option<JoinHandle<(Attempt, Outcome, File)>>,
}

impl Pairer {
    pub fn new(config: &Config, folder: Folder, shared: Rc<Shared>) -> Self {
        let mut pool = Pool::new(fastrand::u64(..));
        pool.stock(Duration::ZERO, config.pairing.codes.clone(), Vec::new());
        Self {
            shared,
            folder,
            server: config.server.to_string(),
            host_name: config.name.clone(),
            listed_codes: config.pairing.codes.clone(),
            sheet: config.pairing.codes_file.clone(),
            sheet_stamp: None,
            pool,
            sending: None,
        }
    }

    pub fn own_codes(&self) -> Vec<CodeHash> {
        self.pool.own_hashes()
    }

    pub fn pause_end(&self) -> Duration {
        self.pool.pause_end()
    }

    pub fn is_sending(&self) -> bool {
        self.sending.is_some()
    }

    /// Reads the sheet again if it has changed. Its path is followed anew, as Kubernetes swaps a link on the way.
    pub async fn restock(&mut self) {
        let Some(path) = &self.sheet else { return };
        let stamp = Some(Stamp::of(path));
        if std::mem::replace(&mut self.sheet_stamp, stamp) == stamp {
            return;
        }
        let (file, host_name) = (path.clone(), self.host_name.clone());
        let note = match crate::blocking(move || Sheet::read(&file, &host_name)).await {
            Ok(sheet) => {
                let note = sheet.note();
                let own = self.listed_codes.iter().cloned().chain(sheet.own).collect();
                self.pool.stock(self.shared.snapshot.clock.now(), own, sheet.unnamed);
                note
            }
            // A sheet is often removed once its codes are spent, and an unpaired session says that it waits for one.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                self.pool.stock(self.shared.snapshot.clock.now(), self.listed_codes.clone(), Vec::new());
                None
            }
            Err(error) => Some(format!("cannot read it: {error}; it is read again when it changes")),
        };
        self.shared
            .snapshot
            .warn(Topic::Sheet, note.map(|note| format!("pairing.codes_file {}: {note}", path.display())));
    }

    /// Sends the next code if one is due. Says whether there is a code on its way or still to try.
    pub fn advance(&mut self, keeper: &mut Keeper, needs: &[Need]) -> bool {
        let snapshot = &self.shared.snapshot;
        let now = snapshot.clock.now();
        if self.is_sending() {
            return true;
        }
        let Some(pairing) = self.pool.next(now, &self.server, needs, keeper.state()) else {
            if needs.is_empty() {
                snapshot.warn(Topic::Pairing, None);
            }
            return false;
        };
        if now < self.pool.pause_end() {
            return true;
        }
        // With the lock held and the state unchanged, no `pair` command can be at work on the same session.
        let lock = match self.folder.lock_for_pairing(Duration::ZERO) {
            Ok(lock) if keeper.is_current() => lock,
            Err(error) if !error.is_busy() => {
                snapshot.warn(Topic::Pairing, Some(format!("no code is sent: {error}")));
                return true;
            }
            _ => return true,
        };
        if self.pool.has_expired(now, &pairing.code) {
            snapshot.warn(Topic::Orphan, Some(pairing.orphan_warning()));
            keeper.change(Change::Abandoned(pairing));
            return true;
        }
        let attempt = Attempt::new(pairing, keeper.state(), snapshot.inventory.borrow().hardware_uuids());
        let (shared, folder) = (self.shared.clone(), self.folder.clone());
        self.sending = Some(spawn_local(async move {
            let outcome = attempt.send(&shared.connector, &folder).await;
            (attempt, outcome, lock)
        }));
        true
    }

    /// Waits for the code that is on its way, if there is one, and takes in the answer.
    pub async fn finish(&mut self, keeper: &mut Keeper) {
        let Some(sending) = &mut self.sending else { return };
        let (attempt, outcome, lock) = sending.await.expect("a pairing is never cancelled");
        self.sending = None;
        let (snapshot, session) = (&self.shared.snapshot, attempt.pairing.name.as_str());
        self.pool.learn(snapshot.clock.now(), &attempt.pairing.code, &outcome);
        attempt.change(&outcome).into_iter().for_each(|change| keeper.change(change));
        keeper.unlock_after_saving(lock);

        let (result, warning) = match &outcome {
            Outcome::Paired { .. } => {
                tracing::info!(session, "paired");
                ("paired", None)
            }
            Outcome::Refused(reason) => ("refused", Some(format!("the server refused a code for {session}: {reason}"))),
            Outcome::Failed { cause, .. } => {
                ("failed", Some(format!("pairing {session} failed and is tried again: {cause}")))
            }
        };
        snapshot.pairing_attempts.borrow_mut().count(result);
        snapshot.warn(Topic::Pairing, warning);
        if let Some(warning) = attempt.orphan_warning(&outcome) {
            snapshot.warn(Topic::Orphan, Some(warning));
        }
    }
}
