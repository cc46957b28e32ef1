use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The places in `needs`, each after those that it lists and otherwise in order. Any that a cycle holds up is left out.
pub fn in_order_of_need(needs: &[Vec<usize>]) -> Vec<usize> {
    let mut waiting: Vec<_> = needs.iter().map(Vec::len).collect();
    let (mut dependents, mut order) = (vec![Vec::new(); needs.len()], Vec::new());
    for (place, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|need| dependents[*need].push(place));
    }
    let mut ready: BinaryHeap<_> =
        (0..needs.len()).filter(|place| waiting[*place] == 0).map(Reverse).collect();
    while let Some(Reverse(place)) = ready.pop() {
        order.push(place);
        for &dependent in &dependents[place] {
            waiting[dependent] -= 1;
            ready.extend((waiting[dependent] == 0).then_some(Reverse(dependent)));
        }
    }
    order
}
