
#define @PORT@_HEIGHT @height@
#define @PORT@_WIDTH @width@
#define @PORT@_CHANNELS @channels@
#define @PORT@_ELEMENTS @elements@
#define @PORT@_BITS @bits@
#define @PORT@_SIGNED @signed@
#define @PORT@_LEAST (@low@)
#define @PORT@_MOST @high@
#define @PORT@_CODE_BYTES @bytes@
#define @PORT@_LANES @lanes@
#define @PORT@_BEAT_BYTES @beat@
#define @PORT@_FRAME_BYTES @frame@
#define @PORT@_PADDED_BYTES @padded@
#define @PORT@_UNITS @units@
#define @PORT@_SCALES {@scales@}
#define @PORT@_ZERO_POINTS {@zeros@}
@typedef@ @port@_code;
