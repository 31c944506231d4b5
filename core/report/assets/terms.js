// The data against the model, term by term.

function addTerms() {}
