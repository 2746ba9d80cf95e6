from qlucb_jax.cli import main

main()
