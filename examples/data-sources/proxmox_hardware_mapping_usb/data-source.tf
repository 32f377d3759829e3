data "proxmox_hardware_mapping_usb" "radio" {
  name = "radio"
}
