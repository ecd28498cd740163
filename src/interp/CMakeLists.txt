tw_layer(interp tw_arith ${CMAKE_DL_LIBS})
