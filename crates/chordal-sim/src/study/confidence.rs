//! What several seeds say of a mean.

/// Student's t at 97.5%, by degrees of freedom from 1.
const T: [f64; 8] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306];

/// The mean, and half the width of its 95% confidence interval if there are several values.
pub fn mean_and_margin(values: &[f64]) -> (f64, Option<f64>) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let margin = values.len().checked_sub(2).map(|index| {
        let freedom = count - 1.0;
        let variance = values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / freedom;
        // Beyond the table, the Cornish-Fisher expansion is right to 0.2%.
        let t = T.get(index).copied().unwrap_or(1.96 + 2.372 / freedom + 2.823 / freedom.powi(2));
        t * (variance / count).sqrt()
    });
    (mean, margin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_the_tables() {
        assert_eq!(mean_and_margin(&[4.0]), (4.0, None));
        // Their standard errors are 1 and 1/3, and t is 12.706 and 2.262.
        assert_eq!(mean_and_margin(&[1.0, 3.0]), (2.0, Some(12.706)));
        assert!((mean_and_margin(&[0.0, 2.0].repeat(5)).1.unwrap() - 0.754).abs() < 0.002);
    }
}
