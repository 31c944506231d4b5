// The model of feature.toml. log_sigma is uniform, so sigma is log-uniform.
data {
  int<lower=1> n;
  array[n] real x;
  vector[n] y;
  vector[n] y_err;
}
transformed data {
  vector[n] place = to_vector(x);
  vector[n] noise = square(y_err);
}
parameters {
  real level;
  real<lower=-2, upper=0> amplitude;
  real location;
  real<lower=log(0.1), upper=0> log_sigma;
  real<lower=0> gp_amplitude;
  real<lower=0> gp_scale;
  real<lower=0> gp_jitter;
}
model {
  vector[n] dip = level + amplitude * exp(-0.5 * square((place - location) / exp(log_sigma)));
  matrix[n, n] covariance = add_diag(gp_exp_quad_cov(x, gp_amplitude, gp_scale),
                                     noise + square(gp_jitter));
  level ~ std_normal();
  location ~ normal(0, 5);
  gp_amplitude ~ std_normal();
  gp_scale ~ normal(0, 10);
  gp_jitter ~ std_normal();
  y ~ multi_normal_cholesky(dip, cholesky_decompose(covariance));
}
