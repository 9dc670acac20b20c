use super::*;
use crate::format::Marks;
use crate::store::Changes;

const TASKS: [u32; 2] = [0, 1];

/// Puts, moves and deletes keys at random, and returns those that are left.
fn fill(store: &Store, random: &mut fastrand::Rng) -> Vec<Listed> {
    let mut held = BTreeMap::<String, Marks>::new();
    for _ in 0..600 {
        let number = random.u32(..300);
        let (key, mut changes) = (format!("order-{number}"), Changes::new(number % 2));
        let listing =
            Listing { class: random.u128(..4), started_at: Timestamp::from_millis(random.u64(..40)) };
        let marks = Marks { listing: (random.u8(..5) > 0).then_some(listing), ..Marks::default() };
        let mut value = Vec::new();
        format::encode(&marks, &mut value);
        changes.set_state(key.as_bytes(), marks.listing.map(|_| &value[..]));
        changes.set_marks(key.as_bytes(), held.insert(key.clone(), marks).unwrap_or_default(), marks);
        store.write(changes).unwrap();
    }
    let listed = |(key, marks): (String, Marks)| {
        marks.listing.map(|Listing { class, started_at }| Listed { started_at, key, class })
    };
    held.into_iter().filter_map(listed).collect()
}

#[test]
fn counts_and_pages_agree_with_a_scan_for_every_kind_of_filter() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut all = fill(&store, &mut fastrand::Rng::with_seed(1));
    all.sort();
    let some_time = Timestamp::from_millis(10)..Timestamp::from_millis(30);
    for prefix in ["", "order-", "order-1", "order-12", "order-120", "other"] {
        for (started, least_class) in [(EVER, 0), (EVER, 2), (some_time.clone(), 1)] {
            let matches = |listed: &&Listed| {
                listed.key.starts_with(prefix)
                    && started.contains(&listed.started_at)
                    && listed.class >= least_class
            };
            let mut expected: Vec<_> = all.iter().filter(matches).cloned().collect();
            let classes = Box::new(move |class| class >= least_class);
            let filter = Filter { tasks: None, classes, started, prefix: prefix.into() };

            let groups = (0..4).filter_map(|class| {
                let members: Vec<_> = expected.iter().filter(|listed| listed.class == class).collect();
                let oldest = Some(members.first()?.started_at).filter(|_| class != 3);
                Some(Group { class, count: members.len() as u64, oldest })
            });
            assert_eq!(filter.count(&store, &TASKS, |class| class == 3).unwrap(), Vec::from_iter(groups));

            for order in [Order::Oldest, Order::Newest] {
                let mut pages: Vec<Listed> = Vec::new();
                loop {
                    let after = pages.last().map(|last| (last.started_at, last.key.clone()));
                    let page = filter.list(&store, &TASKS, order, after, 7).unwrap();
                    if page.is_empty() {
                        break;
                    }
                    pages.extend(page);
                }
                assert_eq!(pages, expected, "{prefix:?} {order:?}");
                expected.reverse();
            }
        }
    }
}
