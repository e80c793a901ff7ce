//! Variances, higher moments and covariances, each updated in one pass by Welford's method.
//!
//! `squares`, `cubes` and `fourths` are sums of those powers of the distance from the mean.

use super::summary::Summary;

#[derive(Clone, Copy)]
pub(super) enum Spread {
    Variance,
    SampleVariance,
    Deviation,
    SampleDeviation,
    Squares,
}

/// `sum` divided by its degrees of freedom, if there are any.
fn per(sum: f64, freedom: f64) -> Option<f64> {
    (freedom > 0.0).then(|| sum / freedom)
}

impl Summary<1, 3> for Spread {
    const STATE: [&str; 3] = ["count", "mean", "squares"];

    fn add([count, mean, squares]: [f64; 3], [value]: [f64; 1]) -> [f64; 3] {
        let (count, distance) = (count + 1.0, value - mean);
        let shift = distance / count;
        [count, mean + shift, squares + distance * (distance - shift)]
    }

    fn merge([m, mean_a, squares_a]: [f64; 3], [n, mean_b, squares_b]: [f64; 3]) -> [f64; 3] {
        let distance = mean_b - mean_a;
        let shift = distance / (m + n);
        [m + n, mean_a + shift * n, squares_a + squares_b + distance * shift * m * n]
    }

    fn result(self, [count, _, squares]: [f64; 3]) -> Option<f64> {
        match self {
            Self::Variance => per(squares, count),
            Self::SampleVariance => per(squares, count - 1.0),
            Self::Deviation => per(squares, count).map(f64::sqrt),
            Self::SampleDeviation => per(squares, count - 1.0).map(f64::sqrt),
            Self::Squares => Some(squares),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Skewness,
    /// In excess of the normal distribution's.
    Kurtosis,
}

impl Summary<1, 5> for Shape {
    const STATE: [&str; 5] = ["count", "mean", "squares", "cubes", "fourths"];

    fn add([count, mean, squares, cubes, fourths]: [f64; 5], [value]: [f64; 1]) -> [f64; 5] {
        let distance = value - mean;
        let [count, mean, squares] = Spread::add([count, mean, squares], [value]);
        let shift = distance / count;
        let (distance2, shift2) = (distance * distance, shift * shift);
        let cubes = cubes - 3.0 * shift * squares + distance * (distance2 - shift2);
        let fourths = fourths - 4.0 * shift * cubes - 6.0 * shift2 * squares
            + distance * (distance * distance2 - shift * shift2);
        [count, mean, squares, cubes, fourths]
    }

    fn merge(earlier: [f64; 5], later: [f64; 5]) -> [f64; 5] {
        let [m, mean_a, squares_a, cubes_a, fourths_a] = earlier;
        let [n, mean_b, squares_b, cubes_b, fourths_b] = later;
        let [count, mean, squares] = Spread::merge([m, mean_a, squares_a], [n, mean_b, squares_b]);
        let distance = mean_b - mean_a;
        let shift = distance / count;
        let cubes = cubes_a
            + cubes_b
            + shift * shift * distance * m * n * (m - n)
            + 3.0 * shift * (m * squares_b - n * squares_a);
        let fourths = fourths_a
            + fourths_b
            + shift * shift * shift * distance * m * n * (m * m - m * n + n * n)
            + 6.0 * shift * shift * (m * m * squares_b + n * n * squares_a)
            + 4.0 * shift * (m * cubes_b - n * cubes_a);
        [count, mean, squares, cubes, fourths]
    }

    fn result(self, [count, _, squares, cubes, fourths]: [f64; 5]) -> Option<f64> {
        (squares != 0.0).then(|| match self {
            Self::Skewness => count.sqrt() * cubes / (squares * squares * squares).sqrt(),
            Self::Kurtosis => count * fourths / (squares * squares) - 3.0,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Association {
    Covariance,
    SampleCovariance,
    Correlation,
    Products,
    /// Of the line that best predicts `y` from `x`.
    Slope,
    Intercept,
    Determination,
}

impl Summary<2, 6> for Association {
    const STATE: [&str; 6] = ["count", "x_mean", "y_mean", "x_squares", "y_squares", "products"];

    fn add([count, x_mean, y_mean, x_squares, y_squares, products]: [f64; 6], [x, y]: [f64; 2]) -> [f64; 6] {
        let (count, dx, dy) = (count + 1.0, x - x_mean, y - y_mean);
        let (x_mean, y_mean) = (x_mean + dx / count, y_mean + dy / count);
        let (x_squares, y_squares) = (x_squares + dx * (x - x_mean), y_squares + dy * (y - y_mean));
        [count, x_mean, y_mean, x_squares, y_squares, products + dx * (y - y_mean)]
    }

    fn merge(earlier: [f64; 6], later: [f64; 6]) -> [f64; 6] {
        let ([m, x_a, y_a, xx_a, yy_a, xy_a], [n, x_b, y_b, xx_b, yy_b, xy_b]) = (earlier, later);
        let [count, x_mean, x_squares] = Spread::merge([m, x_a, xx_a], [n, x_b, xx_b]);
        let [_, y_mean, y_squares] = Spread::merge([m, y_a, yy_a], [n, y_b, yy_b]);
        let products = xy_a + xy_b + (x_b - x_a) * ((y_b - y_a) / count) * m * n;
        [count, x_mean, y_mean, x_squares, y_squares, products]
    }

    fn result(self, [count, x_mean, y_mean, x_squares, y_squares, products]: [f64; 6]) -> Option<f64> {
        let scale = (x_squares * y_squares).sqrt();
        let slope = (x_squares != 0.0).then(|| products / x_squares);
        match self {
            Self::Covariance => per(products, count),
            Self::SampleCovariance => per(products, count - 1.0),
            Self::Correlation => (count > 1.0 && scale != 0.0).then(|| products / scale),
            Self::Products => Some(products),
            Self::Slope => slope,
            Self::Intercept => slope.map(|slope| y_mean - slope * x_mean),
            Self::Determination if y_squares == 0.0 => slope.map(|_| 1.0),
            Self::Determination => slope.map(|_| products * products / (x_squares * y_squares)),
        }
    }
}
