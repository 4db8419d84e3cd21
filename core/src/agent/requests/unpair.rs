//! `unpair`: the one way to forget a token.

use super::{Answer, Effect, Halt, Stage, Turn};
use crate::protocol::Token;
use crate::state::{Change, Owner};

impl Turn<'_, '_> {
    pub(super) fn unpair(&mut self, server: &str, gpu: Option<&str>) -> Result<Stage, Halt> {
        let gpu = self.optional_gpu_id(gpu)?;
        let gone_gpu = match &gpu {
            Some(id) if self.is_gone(id)? => Some(id.clone()),
            _ => None,
        };
        self.await_the_pairer()?;

        let owner = gpu.clone().map_or(Owner::Host, Owner::Gpu);
        if let Some(pending) = self.state().pending(server, &owner) {
            self.warn(pending.orphan_warning());
        }
        self.agent.pairer.clear_orphan_warning(&owner, self.agent.out);
        let device = self.state().device(server, &owner).cloned();
        let mut changed = self.change(Change::Unpaired { server: server.to_owned(), owner });
        let forgot_gpu = gone_gpu.is_some();
        if let Some(id) = gone_gpu {
            changed |= self.change(Change::GpuForgotten(id));
        }

        let name = device.as_ref().map(|device| device.name.clone());
        let effect = device.map_or(Effect::Saved, |device| Effect::TokenGone(device.token));
        Ok(self.finish(Ok(Answer::Unpaired { changed, name, gpu, forgot_gpu }), effect))
    }

    fn is_gone(&self, id: &str) -> Result<bool, Halt> {
        self.await_every_gpu()?;
        // A released GPU isn't looked for, so its absence says nothing.
        Ok(self.agent.inventory.gpus.get(id).is_some_and(|gpu| gpu.backend.is_none() && !gpu.released))
    }

    pub(super) fn unpair_obstacle(&self, token: &Token) -> Option<String> {
        // The sheet of tokens may have given it back at once.
        let is_stored_again = self.state().devices.iter().any(|device| device.token == *token);
        if is_stored_again || !self.agent.sessions.token_use().connected.contains_key(token) {
            return None;
        }
        Some("the token is forgotten, but its session is still open".into())
    }
}
