//! Proves that one condition is true whenever another is. It is sound but not complete.

use super::budget::Budget;
use super::functions::{BinaryFunction, Comparison};
use super::number::Number;
use super::program::{Literal, Node, Operation};

/// Whether `conclusion` is true whenever `premise` is. It gives up when `remaining_steps` is zero.
pub(super) fn prove_implication(
    premise: &Node,
    conclusion: &Node,
    remaining_steps: &mut usize,
) -> bool {
    let Some(steps) = remaining_steps.checked_sub(1) else { return false };
    *remaining_steps = steps;
    let mut prove = |premise, conclusion| prove_implication(premise, conclusion, remaining_steps);
    match (&premise.operation, &conclusion.operation) {
        (Operation::Logical { decisive: true, operands }, _) => {
            operands.iter().all(|operand| prove(operand, conclusion))
        }
        (_, Operation::Logical { decisive: false, operands }) => {
            operands.iter().all(|operand| prove(premise, operand))
        }
        (Operation::Logical { .. }, _) | (_, Operation::Logical { .. }) => {
            list_operands(premise).iter().any(|operand| prove(operand, conclusion))
                || list_operands(conclusion).iter().any(|operand| prove(premise, operand))
        }
        _ => premise == conclusion || prove_threshold(premise, conclusion).unwrap_or(false),
    }
}

fn list_operands(node: &Node) -> &[Node] {
    match &node.operation {
        Operation::Logical { operands, .. } => &**operands,
        _ => &[],
    }
}

/// Splits `operand < 100` or `100 > operand` into its operand, comparison and threshold.
fn parse_threshold(node: &Node) -> Option<(&Node, Comparison, &Number)> {
    let Operation::Binary(BinaryFunction::Compare(comparison), operands) = &node.operation else {
        return None;
    };
    let [left, right] = &**operands;
    match (&left.operation, &right.operation) {
        (_, Operation::Literal(Literal::Number(number, _))) => Some((left, *comparison, number)),
        (Operation::Literal(Literal::Number(number, _)), _) => {
            let reversed = Comparison { ordering: comparison.ordering.reverse(), ..*comparison };
            Some((right, reversed, number))
        }
        _ => None,
    }
}

fn prove_threshold(premise: &Node, conclusion: &Node) -> Option<bool> {
    let (operand, narrow, narrow_threshold) = parse_threshold(premise)?;
    let (other_operand, wide, wide_threshold) = parse_threshold(conclusion)?;
    let ordering = narrow_threshold.compare(wide_threshold, &Budget::default()).ok()?;
    Some(
        operand == other_operand
            && narrow.ordering == wide.ordering
            && (wide.accepts(ordering) || (ordering.is_eq() && !narrow.is_inclusive)),
    )
}
