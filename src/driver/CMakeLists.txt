tw_layer(driver tw_optimize)
