static void OF_SUM(planar)(const dsp_planar *job) {}
