//! An order in which a graph's nodes can run one at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub struct Order {
    pub nodes: Vec<usize>,
    pub is_the_only_one: bool,
}

/// Of the nodes that are ready, the lowest goes first. `None` if the edges make a circle.
pub fn topological(count: usize, edges: &[(usize, usize)]) -> Option<Order> {
    let (mut waiting, mut dependents) = (vec![0usize; count], vec![Vec::new(); count]);
    for &(from, to) in edges {
        waiting[to] += 1;
        dependents[from].push(to);
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|&it| waiting[it] == 0).map(Reverse).collect();
    let mut order = Order { nodes: Vec::with_capacity(count), is_the_only_one: true };
    while let Some(Reverse(node)) = ready.pop() {
        order.is_the_only_one &= ready.is_empty();
        order.nodes.push(node);
        for &dependent in &dependents[node] {
            waiting[dependent] -= 1;
            if waiting[dependent] == 0 {
                ready.push(Reverse(dependent));
            }
        }
    }
    (order.nodes.len() == count).then_some(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_follows_those_that_it_depends_on() {
        let order =
            |count, edges| topological(count, edges).map(|it| (it.nodes, it.is_the_only_one));
        assert_eq!(order(3, &[(2, 0), (0, 1), (2, 1)]), Some((vec![2, 0, 1], true)));
        assert_eq!(order(4, &[(3, 2), (3, 1), (1, 0), (2, 0)]), Some((vec![3, 1, 2, 0], false)));
        assert_eq!(order(2, &[(0, 1), (1, 0)]), None);
    }
}
