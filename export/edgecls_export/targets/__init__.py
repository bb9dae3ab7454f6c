"""The writers and the rewrites that `edgecls.modelfile.targets` names."""
