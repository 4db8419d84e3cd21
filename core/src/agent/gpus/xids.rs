//! Counts each XID error once, though every child that has the GPU open reports it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ChildId;

/// Bounds what a plugin that invents XIDs can make us keep.
const MAX_KINDS: usize = 64;
/// A child that has read the GPU for this long has reported all that it saw before.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

/// How often each XID has occurred.
pub type XidCounts = BTreeMap<u32, u64>;

/// An XID is new when one child's count of it passes the GPU's.
#[derive(Default)]
pub struct XidReporters {
    /// A child's counts start at the GPU's, as it is told only of what happens after it opens the GPU.
    counts: BTreeMap<ChildId, XidCounts>,
    /// The child that gave the latest reading, and since when no other has given one.
    reader: Option<(ChildId, Duration)>,
}

impl XidReporters {
    pub fn opened(&mut self, child: ChildId, totals: &XidCounts) {
        self.counts.entry(child).or_insert_with(|| totals.clone());
    }

    pub fn ended(&mut self, child: ChildId) {
        self.counts.remove(&child);
    }

    /// Adds the new ones among `reported` to `totals`, and returns them.
    pub fn count(&mut self, now: Duration, child: ChildId, reported: &[u32], totals: &mut XidCounts) -> Vec<u32> {
        let counts = self.counts.entry(child).or_insert_with(|| totals.clone());
        match self.reader {
            Some((reader, since)) if reader == child => {
                if now >= since + CATCH_UP_TIME && counts != totals {
                    counts.clone_from(totals);
                }
            }
            _ => self.reader = Some((child, now)),
        }
        let mut new = Vec::new();
        for &xid in reported {
            if totals.len() >= MAX_KINDS && !totals.contains_key(&xid) {
                // It gets no counter, but may still be a fault.
                new.push(xid);
                continue;
            }
            let count = counts.entry(xid).or_default();
            *count += 1;
            let total = totals.entry(xid).or_default();
            if *count > *total {
                *total = *count;
                new.push(xid);
            }
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    const OLD: ChildId = ChildId { backend: 0, number: 1 };
    const NEW: ChildId = ChildId { backend: 0, number: 2 };

    #[test]
    fn an_xid_that_two_children_see_counts_once_and_its_repeat_counts_again() {
        let mut reporters = XidReporters::default();
        let mut totals = XidCounts::new();
        reporters.opened(OLD, &totals);
        reporters.opened(NEW, &totals);
        assert_eq!(reporters.count(at(1.0), OLD, &[79], &mut totals), [79]);
        assert_eq!(reporters.count(at(2.0), NEW, &[79, 13, 79], &mut totals), [13, 79]);
        assert!(reporters.count(at(3.0), OLD, &[13, 79], &mut totals).is_empty());
        assert_eq!(totals, XidCounts::from([(13, 1), (79, 2)]));
    }

    #[test]
    fn an_xid_that_a_child_missed_does_not_hide_its_later_ones() {
        let mut reporters = XidReporters::default();
        let mut totals = XidCounts::new();
        reporters.opened(NEW, &totals);
        reporters.count(at(1.0), OLD, &[79], &mut totals);
        reporters.count(at(2.0), NEW, &[], &mut totals);
        assert_eq!(reporters.count(at(12.0), NEW, &[79], &mut totals), [79]);
    }

    #[test]
    fn invented_xids_get_64_counters_and_hide_no_real_one() {
        let mut reporters = XidReporters::default();
        let mut totals = XidCounts::new();
        reporters.count(at(1.0), OLD, &Vec::from_iter(1000..1200), &mut totals);
        assert_eq!(reporters.count(at(2.0), OLD, &[79], &mut totals), [79]);
        assert_eq!(totals.len(), 64);
    }
}
