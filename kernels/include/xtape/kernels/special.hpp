#pragma once

// The special functions of single numbers, and those that their slopes are made of. None throws:
// outside its domain each gives NaN.
namespace xtape::kernels::special {

double ndtr(double x);
double log_ndtr(double x);
double ndtri(double p);
double erfinv(double y);
double erfcx(double x);
double normal_density(double x);
/// The slope of `log_ndtr`: the density over the distribution function.
double inverse_mills(double x);
/// That plus x, which all but cancel in the left tail.
double mills_excess(double x);
/// The derivative of `erfcx` of order `n`.
double erfcx_derivative(double n, double x);

double xlogy(double x, double y);
double lbeta(double a, double b);
/// ψ(a) − ψ(a + b), the slope of `lbeta` in a.
double digamma_gap(double a, double b);

double gammainc(double a, double x);
double gammaincc(double a, double x);
double gammainc_in_shape(double a, double x);
/// xᵃ⁻¹ e⁻ˣ / Γ(a), for any real a.
double gamma_density(double a, double x);
double gamma_density_in_shape(double a, double x);

double betainc(double a, double b, double x);
double betainc_in_a(double a, double b, double x);
double betainc_in_b(double a, double b, double x);
double beta_density(double a, double b, double x);

double bessel_j(double order, double x);
double bessel_y(double order, double x);
double bessel_i(double order, double x);
double bessel_k(double order, double x);

}  // namespace xtape::kernels::special
