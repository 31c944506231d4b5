# Samples a Steelyard model from R over UM-Bridge.
#
#   steelyard-server --http 127.0.0.1:4242 &
#   steelyard check examples/samplers/hubble.toml --server 127.0.0.1:7411
#   Rscript examples/r/metropolis.R http://127.0.0.1:4242
#
# The umbridge package for R rounds what it sends to four decimals, so this writes its own requests.

url <- commandArgs(trailingOnly = TRUE)[1]
handle <- curl::new_handle()

post <- function(path, theta, more = "") {
  input <- paste(sprintf("%.17g", theta), collapse = ",")
  curl::handle_setopt(handle, postfields = sprintf('{"name":"hubble","input":[[%s]]%s}', input, more))
  reply <- jsonlite::fromJSON(rawToChar(curl::curl_fetch_memory(paste0(url, path), handle)$content))
  if (!is.null(reply$error)) stop(reply$error$message)
  as.vector(reply$output)
}
log_posterior <- function(theta) post("/Evaluate", theta)
gradient <- function(theta) post("/Gradient", theta, ',"outWrt":0,"inWrt":0,"sens":[1]')

# The curvature at the mode shapes the proposal.
mode <- optim(c(0.3, -19.3, 0.15), log_posterior, gradient, method = "BFGS", hessian = TRUE,
              control = list(fnscale = -1, parscale = rep(0.01, 3)))
step <- 1.4 * t(chol(solve(-mode$hessian)))

set.seed(1)
draws <- matrix(NA, 10000, 3, dimnames = list(NULL, c("om", "M", "scatter")))
theta <- mode$par
value <- mode$value
for (i in seq_len(nrow(draws))) {
  proposal <- theta + drop(step %*% rnorm(3))
  proposed <- log_posterior(proposal)
  if (log(runif(1)) < proposed - value) {
    theta <- proposal
    value <- proposed
  }
  draws[i, ] <- theta
}

writeLines(sprintf("%-8s mean %.4f sd %.4f last %.17g",
                   colnames(draws), colMeans(draws), apply(draws, 2, sd), theta))
writeLines(sprintf("last log-posterior %.17g", value))
