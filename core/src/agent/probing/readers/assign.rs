//! Assigns each GPU to a worker, with as few workers as keep the readings fresh.
//!
//! A worker is costly: NVIDIA's library takes 15 MiB in each process. Moving a GPU is too, as the new worker has to
//! open it. So a GPU stays with its worker for as long as it fits there.

use std::cmp::Reverse;
use std::time::Duration;

use super::Schedule;
use super::gpu::ScheduledGpu;
use super::worker::{Role, WorkerId};

/// How long a worker may take to read all its GPUs once. A reading counts for 10 s.
const LONGEST_ROUND: Duration = Duration::from_millis(6500);
/// How long a GPU may go unread while two workers are merged.
const LONGEST_MERGE_GAP: Duration = Duration::from_secs(9);
/// A GPU this slow would keep the quick ones beside it from being read every second.
const SLOW_READ: Duration = Duration::from_secs(1);

const MAX_REGULAR_WORKERS: usize = 16;
/// Not counting stalled workers. Threads do what more workers would.
const MAX_WORKERS_WITH_THREADS: usize = 4;
const MAX_TRIALS: usize = 2;
/// Children that are stuck in the kernel must not pile up. With this many dying, isolated GPUs aren't retried.
const DYING_TO_STOP_TRIALS: usize = 4;
/// With this many, nothing is started.
const DYING_TO_STOP_ALL: usize = 8;

/// GPUs of different kinds get different workers.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Quick,
    Slow,
    Suspected,
}

/// The work of reading some GPUs once.
#[derive(Clone, Copy, Default)]
struct Load {
    gpus: usize,
    /// `None` while none of the GPUs has been timed.
    kind: Option<Kind>,
    in_turn: Duration,
    at_once: Duration,
}

impl Load {
    fn time(self) -> Duration {
        self.in_turn + self.at_once
    }

    fn plus(self, other: Self) -> Self {
        Self {
            gpus: self.gpus + other.gpus,
            kind: self.kind.or(other.kind),
            in_turn: self.in_turn + other.in_turn,
            at_once: self.at_once.max(other.at_once),
        }
    }

    fn is_same_kind(self, other: Self) -> bool {
        self.kind.is_none() || other.kind.is_none() || self.kind == other.kind
    }

    fn has_room_for(self, other: Self) -> bool {
        self.gpus == 0 || self.is_same_kind(other) && self.plus(other).in_turn <= LONGEST_ROUND
    }
}

/// A worker that can take GPUs, and what it has been given so far.
struct Place {
    worker: WorkerId,
    has_loaded: bool,
    load: Load,
}

impl Schedule {
    pub(super) fn assign_gpus(&mut self, now: Duration, dying: usize) {
        let available = self.workers.iter().filter(|worker| worker.can_take_gpus());
        let mut places: Vec<_> = available
            .map(|worker| Place { worker: worker.id, has_loaded: worker.has_loaded, load: Load::default() })
            .collect();
        for key in self.keep_gpus_that_fit(now, &mut places) {
            self.move_gpu(now, &key, &mut places, dying);
        }
        self.merge_two_workers(now, &places);
        let has_regular = self.workers.iter().any(|worker| worker.role == Role::Regular);
        if !has_regular && now >= self.list_due && self.may_spawn_regular(now, &places, dying) {
            self.spawn(now, Role::Regular);
        }
    }

    pub(super) fn start_trials(&mut self, now: Duration, dying: usize) {
        if dying >= DYING_TO_STOP_TRIALS || !self.spawning.allows(now) {
            return;
        }
        let waiting = self.gpus.values().filter(|gpu| gpu.is_isolated && gpu.has_work(now)).count();
        let trials = self.workers.iter().filter(|worker| worker.role == Role::Trial);
        let loading = trials.clone().filter(|worker| !worker.has_loaded).count();
        let room = MAX_TRIALS.saturating_sub(trials.count());
        for _ in 0..waiting.saturating_sub(loading).min(room) {
            self.spawn(now, Role::Trial);
        }
    }

    /// Returns the keys of the others.
    fn keep_gpus_that_fit(&mut self, now: Duration, places: &mut [Place]) -> Vec<String> {
        for gpu in self.gpus.values_mut().filter(|gpu| !gpu.needs_regular_worker()) {
            gpu.worker = None;
        }
        let mut to_move = Vec::new();
        for (key, gpu) in self.gpus.iter().filter(|(_, gpu)| gpu.needs_regular_worker()) {
            let load = self.reading_load(now, gpu);
            let is_too_slow_to_move = gpu.open_time > Some(LONGEST_ROUND);
            match places.iter_mut().find(|place| gpu.worker == Some(place.worker)) {
                Some(place) if place.load.has_room_for(load) || is_too_slow_to_move => {
                    place.load = place.load.plus(load);
                }
                // A stalled worker keeps the GPU that it is working on.
                None if gpu.is_asked => {}
                _ => to_move.push(key.clone()),
            }
        }
        to_move
    }

    fn move_gpu(&mut self, now: Duration, key: &str, places: &mut Vec<Place>, dying: usize) {
        let gpu = &self.gpus[key];
        let load = self.reading_load(now, gpu);
        let present_place = places.iter().position(|place| gpu.worker == Some(place.worker));
        let wants_worker = gpu.interest.read || gpu.has_work(now);

        let mut target = self.place_with_room(key, load, places);
        if target.is_none() && wants_worker && self.may_spawn_regular(now, places, dying) {
            target = Some(places.len());
            places.push(Place { worker: self.spawn(now, Role::Regular), has_loaded: false, load: Load::default() });
        }
        let target = target.or(present_place).or_else(|| least_loaded(places));
        if let Some(target) = target {
            places[target].load = places[target].load.plus(load);
        }
        // Loading a library may take long or fail, so a GPU moves only once that is done.
        let place = target.filter(|target| places[*target].has_loaded).or(present_place);
        if let Some(gpu) = self.gpus.get_mut(key) {
            gpu.worker = place.map(|place| places[place].worker);
        }
    }

    fn place_with_room(&self, key: &str, load: Load, places: &[Place]) -> Option<usize> {
        let with_room = places.iter().enumerate().filter(|(_, place)| place.load.has_room_for(load));
        let best = with_room.min_by_key(|(_, place)| (!place.has_loaded, !self.has_opened(place.worker, key)));
        best.map(|(index, _)| index)
    }

    fn may_spawn_regular(&self, now: Duration, places: &[Place], dying: usize) -> bool {
        let regulars = self.workers.iter().filter(|worker| worker.role == Role::Regular).count();
        let is_full = regulars >= MAX_REGULAR_WORKERS || self.has_threads && places.len() >= MAX_WORKERS_WITH_THREADS;
        !is_full && dying < DYING_TO_STOP_ALL && self.spawning.allows(now)
    }

    /// Hands all of one worker's GPUs to another, if they fit there with time to spare.
    fn merge_two_workers(&mut self, now: Duration, places: &[Place]) {
        if now < self.next_merge {
            return;
        }
        let mut in_use: Vec<_> = places.iter().filter(|place| place.has_loaded && place.load.gpus > 0).collect();
        // The fewest GPUs are moved.
        in_use.sort_by_key(|place| Reverse(place.load.gpus));
        for (index, from) in in_use.iter().enumerate().rev() {
            for to in &in_use[..index] {
                if let Some(gap) = self.merge_gap(now, from, to).filter(|gap| *gap <= LONGEST_MERGE_GAP) {
                    return self.merge(from.worker, to.worker, now + gap);
                }
            }
        }
    }

    fn merge(&mut self, from: WorkerId, to: WorkerId, over_at: Duration) {
        for gpu in self.gpus.values_mut().filter(|gpu| gpu.worker == Some(from)) {
            gpu.worker = Some(to);
        }
        for worker in self.workers.iter_mut().filter(|worker| worker.id == to) {
            worker.describe_again_after = worker.describe_again_after.max(over_at);
        }
        self.next_merge = over_at;
    }

    /// How long a GPU might go unread if the two were merged now. `None` if they can't be.
    fn merge_gap(&self, now: Duration, from: &Place, to: &Place) -> Option<Duration> {
        if self.job(to.worker).is_some() || !from.load.is_same_kind(to.load) {
            return None;
        }
        let mut opening = Load::default();
        for (key, gpu) in &self.gpus {
            if gpu.worker != Some(from.worker) && gpu.worker != Some(to.worker) {
                continue;
            }
            if !gpu.has_been_tried() || gpu.awaits_interest {
                return None;
            }
            if !self.has_opened(to.worker, key) {
                opening = opening.plus(self.load(now, gpu, gpu.open_time.unwrap_or_default()));
            }
        }
        // It may wait for one round, then for the opening, and then for its place in the next round.
        Some(2 * from.load.plus(to.load).time() + opening.time())
    }

    fn reading_load(&self, now: Duration, gpu: &ScheduledGpu) -> Load {
        let time = gpu.read_time().or(self.latest_read_time).or(self.latest_open_time).unwrap_or_default();
        self.load(now, gpu, time.max(gpu.assumed_time))
    }

    fn load(&self, now: Duration, gpu: &ScheduledGpu, time: Duration) -> Load {
        let mut load = Load { gpus: 1, kind: kind(gpu), ..Load::default() };
        if self.uses_threads(now) && gpu.suspected_in.is_none() {
            load.at_once = time;
        } else {
            load.in_turn = time;
        }
        load
    }

    fn has_opened(&self, id: WorkerId, key: &str) -> bool {
        self.workers.iter().any(|worker| worker.id == id && worker.has_opened(key))
    }
}

fn kind(gpu: &ScheduledGpu) -> Option<Kind> {
    if gpu.suspected_in.is_some() {
        return Some(Kind::Suspected);
    }
    Some(if gpu.read_time()? >= SLOW_READ { Kind::Slow } else { Kind::Quick })
}

fn least_loaded(places: &[Place]) -> Option<usize> {
    (0..places.len()).min_by_key(|index| places[*index].load.time())
}
