//! Exact rational arithmetic, charged by operand size.

use std::cmp::Ordering;
use std::sync::Arc;

use num_bigint::{BigInt, Sign};
use num_integer::Integer;

use super::budget::{ALLOCATION_COST, Budget};
use super::failure::{Failure, Fallible, Type};

/// A numerator and a positive denominator, in lowest terms. `Big` is used only if either exceeds
/// `i64`, so equal numbers have equal representations.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Number {
    Small(i64, i64),
    Big(Arc<(BigInt, BigInt)>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Any number of this many digits fits `i64`.
const MAX_SMALL_DIGITS: usize = 18;
const SMALL_GCD_COST_PER_BIT: usize = 4;
const BIG_OPERATION_COST: usize = 6 * ALLOCATION_COST;

/// Whether `text` is digits, with an optional minus sign and an optional fraction.
pub(super) fn is_plain_decimal(text: &str) -> bool {
    let bytes = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digit_count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digit_count > 0
        && match bytes.get(digit_count..) {
            Some([b'.', fraction @ ..]) => {
                !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit)
            }
            rest => rest.is_some_and(<[u8]>::is_empty),
        }
}

impl Number {
    pub const ZERO: Self = Self::Small(0, 1);

    /// Parses a plain decimal or a JSON number, which may have an exponent.
    pub fn parse(text: &str, budget: &Budget) -> Fallible<Self> {
        budget.charge(text.len())?;
        if let Ok(integer) = text.parse() {
            return Ok(Self::Small(integer, 1));
        }
        budget.charge(ALLOCATION_COST + 2 * text.len())?;
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let exponent: i16 = exponent.parse().map_err(|_| Failure::NotDecimal)?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if exponent == 0 && whole.len() + fraction.len() <= MAX_SMALL_DIGITS {
            let digits = mantissa.bytes().filter(u8::is_ascii_digit);
            let magnitude = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
            let numerator = if whole.starts_with('-') { -magnitude } else { magnitude };
            return Self::reduce_small(numerator, 10_i128.pow(fraction.len() as u32), budget);
        }
        let digit_count = mantissa.len() as u64 + u64::from(exponent.unsigned_abs());
        budget.charge_wide(digit_count * (10 + digit_count / 200) + BIG_OPERATION_COST as u64)?;
        let digits: BigInt = [whole, fraction].concat().parse().map_err(|_| Failure::NotDecimal)?;
        let scale = i64::from(exponent) - fraction.len() as i64;
        let power = BigInt::from(10).pow(scale.unsigned_abs() as u32);
        if scale < 0 {
            Self::reduce_big(digits, power, budget)
        } else {
            Self::reduce_big(digits * power, 1.into(), budget)
        }
    }

    /// Converts `float` by its shortest decimal form, so that `0.1` is one tenth.
    pub fn from_float(float: f64, budget: &Budget) -> Fallible<Self> {
        if !float.is_finite() {
            return Err(Failure::NotDecimal);
        }
        Self::parse(ryu_js::Buffer::new().format_finite(float), budget)
    }

    fn reduce_small(numerator: i128, denominator: i128, budget: &Budget) -> Fallible<Self> {
        match (i64::try_from(numerator), i64::try_from(denominator)) {
            (Ok(numerator), Ok(1)) => Ok(Self::Small(numerator, 1)),
            (Ok(numerator), Ok(denominator @ 1..)) => {
                let (magnitude, unsigned) = (numerator.unsigned_abs(), denominator.unsigned_abs());
                let bit_count = (magnitude | unsigned).ilog2() as usize;
                budget.charge(SMALL_GCD_COST_PER_BIT * bit_count)?;
                let divisor = magnitude.gcd(&unsigned).cast_signed();
                Ok(Self::Small(numerator / divisor, denominator / divisor))
            }
            _ => Self::reduce_big(numerator.into(), denominator.into(), budget),
        }
    }

    fn reduce_big(
        mut numerator: BigInt,
        mut denominator: BigInt,
        budget: &Budget,
    ) -> Fallible<Self> {
        budget.charge(BIG_OPERATION_COST)?;
        if denominator.sign() == Sign::Minus {
            (numerator, denominator) = (-numerator, -denominator);
        }
        if denominator.bits() > 1 {
            let bit_count = numerator.bits().max(denominator.bits());
            budget.charge_wide(bit_count * (40 + bit_count / 32))?;
            let divisor = numerator.gcd(&denominator);
            (numerator, denominator) = (numerator / &divisor, denominator / &divisor);
        }
        Ok(match (i64::try_from(&numerator), i64::try_from(&denominator)) {
            (Ok(numerator), Ok(denominator)) => Self::Small(numerator, denominator),
            _ => Self::Big(Arc::new((numerator, denominator))),
        })
    }

    /// The size in 64-bit words.
    pub fn count_words(&self) -> u64 {
        match self {
            Self::Small(..) => 1,
            Self::Big(parts) => 1 + (parts.0.bits() + parts.1.bits()) / 64,
        }
    }

    fn to_big(&self) -> (BigInt, BigInt) {
        match self {
            Self::Small(numerator, denominator) => ((*numerator).into(), (*denominator).into()),
            Self::Big(parts) => (**parts).clone(),
        }
    }

    /// Returns the numerators of `self` and `other` over a common denominator, then the latter.
    fn cross_multiply(&self, other: &Self, budget: &Budget) -> Fallible<[BigInt; 3]> {
        budget.charge(BIG_OPERATION_COST)?;
        budget.charge_wide(8 * self.count_words() * other.count_words())?;
        let (left, right) = (self.to_big(), other.to_big());
        Ok([left.0 * &right.1, right.0 * &left.1, left.1 * right.1])
    }

    pub fn is_integer(&self) -> bool {
        match self {
            Self::Small(_, denominator) => *denominator == 1,
            Self::Big(parts) => parts.1.bits() == 1,
        }
    }

    pub fn is_negative(&self) -> bool {
        match self {
            Self::Small(numerator, _) => *numerator < 0,
            Self::Big(parts) => parts.0.sign() == Sign::Minus,
        }
    }

    pub fn compare(&self, other: &Self, budget: &Budget) -> Fallible<Ordering> {
        if let (&Self::Small(a, b), &Self::Small(c, d)) = (self, other) {
            return Ok((i128::from(a) * i128::from(d)).cmp(&(i128::from(c) * i128::from(b))));
        }
        let [left, right, _] = self.cross_multiply(other, budget)?;
        Ok(left.cmp(&right))
    }

    pub fn apply(&self, operator: Arithmetic, other: &Self, budget: &Budget) -> Fallible<Self> {
        if matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) && *other == Self::ZERO {
            return Err(Failure::DivisionByZero);
        }
        if let (&Self::Small(a, b), &Self::Small(c, d)) = (self, other) {
            // The operands are a/b and c/d. No result can overflow `i128`.
            let (a, b, c, d) = (i128::from(a), i128::from(b), i128::from(c), i128::from(d));
            let (numerator, denominator) = match operator {
                Arithmetic::Add => (a * d + c * b, b * d),
                Arithmetic::Subtract => (a * d - c * b, b * d),
                Arithmetic::Multiply => (a * c, b * d),
                Arithmetic::Divide => (a * d * c.signum(), b * c.abs()),
                Arithmetic::Remainder => ((a * d) % (c * b), b * d),
            };
            return Self::reduce_small(numerator, denominator, budget);
        }
        let [left, right, common] = self.cross_multiply(other, budget)?;
        let (numerator, denominator) = match operator {
            Arithmetic::Add => (left + right, common),
            Arithmetic::Subtract => (left - right, common),
            Arithmetic::Multiply => (self.to_big().0 * other.to_big().0, common),
            Arithmetic::Divide => (left, right),
            Arithmetic::Remainder => {
                budget.charge_wide((left.bits() / 32 + 1) * (right.bits() / 32 + 1))?;
                (left % right, common)
            }
        };
        Self::reduce_big(numerator, denominator, budget)
    }

    /// Rounds toward zero.
    pub fn truncate(&self, budget: &Budget) -> Fallible<Self> {
        let fraction = self.apply(Arithmetic::Remainder, &Self::Small(1, 1), budget)?;
        self.apply(Arithmetic::Subtract, &fraction, budget)
    }

    /// Formats every digit. It fails if the decimal expansion does not terminate.
    pub fn format_decimal(&self, budget: &Budget) -> Fallible<String> {
        budget.charge(ALLOCATION_COST)?;
        if let Self::Small(integer, 1) = self {
            return Ok(integer.to_string());
        }
        budget.charge_wide(3 * BIG_OPERATION_COST as u64 + 100 * self.count_words().pow(2))?;
        let (numerator, denominator) = self.to_big();
        // A denominator of 2^i * 5^j needs max(i, j) digits, which is less than its bit count.
        let scale = denominator.bits() as usize;
        let scaled = numerator * BigInt::from(10).pow(scale as u32);
        let (quotient, remainder) = scaled.div_rem(&denominator);
        if remainder.sign() != Sign::NoSign {
            return Err(Failure::InvalidConversion(Type::String));
        }
        let digits = quotient.magnitude().to_string();
        let digits = "0".repeat((scale + 1).saturating_sub(digits.len())) + &digits;
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let fraction = fraction.trim_end_matches('0');
        let sign = if self.is_negative() { "-" } else { "" };
        Ok([sign, whole, if fraction.is_empty() { "" } else { "." }, fraction].concat())
    }
}
