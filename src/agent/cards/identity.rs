//! Gives each card one id, whichever back end sees it and whatever that one can't read.

use std::collections::{HashMap, HashSet};

use telemetry_backends::{Card, PciAddress};

use crate::state::KnownCard;

/// One back end's view of one card.
pub struct Seen<'a> {
    pub backend: &'a str,
    pub key: &'a str,
    pub card: &'a Card,
}

/// The id and the usable UUID of each of `seen`, in order.
pub fn identify(seen: &[Seen], known: &[KnownCard]) -> Vec<(String, Option<String>)> {
    let mut given = HashSet::new();
    let claims = seen.iter().filter_map(|seen| Some((seen.backend, seen.card.uuid.as_deref()?)));
    let shared: HashSet<_> = claims.filter(|claim| !given.insert(*claim)).map(|(_, uuid)| uuid).collect();
    let usable = |uuid: &&str| !is_placeholder(uuid) && !shared.contains(uuid);
    let uuids: Vec<_> = seen.iter().map(|seen| seen.card.uuid.as_deref().filter(usable)).collect();

    let mut by_uuid: HashMap<String, &str> =
        known.iter().filter_map(|card| Some((card.uuid.as_ref()?.to_lowercase(), card.id.as_str()))).collect();
    let last_at: HashMap<PciAddress, &KnownCard> = known.iter().filter_map(|card| Some((card.pci?, card))).collect();
    let mut now_at: HashMap<PciAddress, (&str, &str)> = HashMap::new();

    // Cards with a UUID go first: they settle who is at each address for the back ends that give none.
    let mut ids: Vec<Option<&str>> = Vec::new();
    for (seen, uuid) in seen.iter().zip(&uuids) {
        ids.push(uuid.map(|uuid| {
            let here =
                seen.card.pci.and_then(|pci| now_at.get(&pci)).filter(|(by, _)| *by != seen.backend).map(|(_, id)| *id);
            let was_here = seen.card.pci.and_then(|pci| last_at.get(&pci)).filter(|known| known.uuid.is_none());
            // The first back end's word on an address stands, over a later one's stale or differently spelt UUID.
            let id = here.unwrap_or_else(|| {
                *by_uuid.entry(uuid.to_lowercase()).or_insert(was_here.map_or(uuid, |known| &known.id))
            });
            now_at.extend(seen.card.pci.map(|pci| (pci, (seen.backend, id))));
            id
        }));
    }
    let by_address = |seen: &Seen| {
        let Some(pci) = seen.card.pci else { return format!("{}:{}", seen.backend, seen.key) };
        let still_here =
            |known: &&&KnownCard| known.vendor == seen.card.vendor && !now_at.values().any(|(_, id)| *id == known.id);
        let id = now_at.get(&pci).map(|(_, id)| *id).or_else(|| Some(&last_at.get(&pci).filter(still_here)?.id));
        id.map_or_else(|| pci.to_string(), str::to_owned)
    };
    let rows = seen.iter().zip(ids).zip(&uuids);
    rows.map(|((seen, id), uuid)| (id.map_or_else(|| by_address(seen), str::to_owned), uuid.map(str::to_owned)))
        .collect()
}

fn is_placeholder(uuid: &str) -> bool {
    let digits = uuid.strip_prefix("GPU-").unwrap_or(uuid);
    ['0', 'f'].into_iter().any(|filler| digits.chars().all(|c| c == '-' || c.eq_ignore_ascii_case(&filler)))
}

#[cfg(test)]
mod tests {
    use telemetry_backends::Form;

    use super::*;
    use crate::testing::card;

    /// Each card is its back end, its bus and its UUID; each known one its id, its bus and its UUID.
    fn ids(cards: &[(&str, u8, &str)], known: &[(&str, u8, &str)]) -> Vec<String> {
        let make = |bus, uuid: &str| {
            let mut card = card(bus);
            card.uuid = (!uuid.is_empty()).then(|| uuid.to_owned());
            card
        };
        let remember = |&(id, bus, uuid): &(&str, u8, &str)| {
            let Card { uuid, pci, name, vendor, .. } = make(bus, uuid);
            KnownCard { id: id.into(), uuid, pci, name, vendor, form: Form::Discrete }
        };
        let cards: Vec<_> = cards.iter().map(|&(backend, bus, uuid)| (backend, make(bus, uuid))).collect();
        let seen: Vec<_> = cards.iter().map(|(backend, card)| Seen { backend, key: "k", card }).collect();
        identify(&seen, &Vec::from_iter(known.iter().map(remember))).into_iter().map(|(id, _)| id).collect()
    }

    #[test]
    fn a_card_that_two_back_ends_see_has_one_id() {
        assert_eq!(ids(&[("sysfs", 1, ""), ("nvml", 1, "GPU-a"), ("plugin", 1, "gpu-A")], &[]), ["GPU-a"; 3]);
    }

    #[test]
    fn a_missing_zero_or_shared_uuid_gives_way_to_the_address() {
        let cards = [("a", 1, ""), ("a", 2, "GPU-00000000-0000"), ("a", 3, "twin"), ("a", 4, "twin"), ("b", 4, "twin")];
        assert_eq!(ids(&cards, &[]), [1, 2, 3, 4, 4].map(|bus| format!("0000:0{bus}:00.0")));
    }

    #[test]
    fn an_id_outlasts_a_uuid_that_goes_or_comes_and_a_move_to_another_slot() {
        let known = [("GPU-a", 1, "GPU-a"), ("0000:02:00.0", 2, "")];
        assert_eq!(ids(&[("a", 1, ""), ("a", 2, "GPU-b")], &known), ["GPU-a", "0000:02:00.0"]);
        assert_eq!(ids(&[("a", 7, "GPU-a"), ("a", 1, "")], &known), ["GPU-a", "0000:01:00.0"]);
    }

    #[test]
    fn cards_that_one_back_end_tells_apart_at_one_address_stay_apart() {
        assert_eq!(ids(&[("a", 1, "GPU-a"), ("a", 1, "GPU-b")], &[]), ["GPU-a", "GPU-b"]);
    }

    #[test]
    fn a_new_uuid_at_a_known_address_is_a_new_card() {
        assert_eq!(ids(&[("nvml", 1, "GPU-b"), ("sysfs", 1, "")], &[("GPU-a", 1, "GPU-a")]), ["GPU-b"; 2]);
    }

    #[test]
    fn a_twin_that_arrives_later_does_not_take_or_change_the_first_ones_id() {
        assert_eq!(ids(&[("a", 1, "twin"), ("a", 2, "twin")], &[("twin", 2, "twin")]), ["0000:01:00.0", "twin"]);
    }
}
